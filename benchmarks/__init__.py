"""The frozen suites: data only."""
