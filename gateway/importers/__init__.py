"""Writes a team folder from another tool's files. Only this package knows their formats."""
