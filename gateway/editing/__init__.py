"""Edits the team folder through the API and the console, and lists who changed what."""
