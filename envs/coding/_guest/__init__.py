"""The programs inside a sandbox.

They run on the task's own Python, or on a newer one if that is older than 3.8, and import nothing
of ours.
"""
