"""Make tasks from fixing commits, planted bugs and SWE-bench's files."""
