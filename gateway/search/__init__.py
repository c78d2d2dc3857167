"""Finds conversations, and shows a whole chat."""
