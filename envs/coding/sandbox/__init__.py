"""The host's side of a sandbox: its settings, starting it, and running tests in it."""
