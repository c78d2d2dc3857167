"""Runs what the store has ready, and wakes those who wait for it."""
