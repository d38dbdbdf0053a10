"""Plain types and small helpers that every other layer may import."""
