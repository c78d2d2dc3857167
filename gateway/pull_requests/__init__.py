"""A pull request, from the push to the merge: its card, its feedback and its merge button."""
