"""What the domains' generators share: a case is built from families, and drawn as a task or frozen into a suite."""
