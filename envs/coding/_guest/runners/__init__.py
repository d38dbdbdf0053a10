"""The test runners, each with hooks that report to our pipe.

They share a process with the tests, so unlike the rest of the guest they run on Python 3.5: no
f-strings, no annotated variables, and quotes around annotations.
"""
