"""Run an app that has its own tools, model client and database, without changing it.

`settings` is the `app` block of a suite, and `domain` stands in for the domain that such a suite
lacks. A `lane` has a database (`postgres` or `sqlite`), a tap, and the app's `process`, to which
`endpoint` speaks. `agents/app.py` plays trials on lanes.
"""
