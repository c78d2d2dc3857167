"""Admitting people and groups, and taking admission away."""
