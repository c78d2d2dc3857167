"""Backups, restoring, and deleting old history."""
