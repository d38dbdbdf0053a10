"""The programs inside a sandbox.

They run on the task's own Python, from 3.8 on, and import nothing of ours.
"""
