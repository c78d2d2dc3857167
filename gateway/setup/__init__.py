"""Commands that make, connect, check and serve a team."""
