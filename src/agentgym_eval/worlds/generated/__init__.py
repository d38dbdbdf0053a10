"""Timestamps and random ids in an end state, and how states that hold them are compared."""
