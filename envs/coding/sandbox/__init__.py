"""The host's side of a sandbox: what one is made from, how it is started, and how tests are run in it."""
