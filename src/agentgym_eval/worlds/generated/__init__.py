"""Compare end states that hold timestamps and random ids.

A tool that writes `{"id": "order-3f9a", "due": "2027-03-28"}` today writes another id and another
date tomorrow, and both are right. Such values are called *generated*. The modules, in the order in
which to read them:

- `stamps` parses timestamps, and tells how far one lies from the time at which it was written.
- `tokens` finds what is generated, by comparing several plays of the same calls.
- `patterns` turns an expected value into a pattern with holes, and matches other values against it.
- `pairing` pairs the expected rows with the actual ones, and reports what is left over.
"""
