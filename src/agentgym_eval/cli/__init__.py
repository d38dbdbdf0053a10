"""The commands of `agentgym`, a file for each job."""
