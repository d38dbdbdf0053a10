"""Filter, sort and summarise CSV files."""
