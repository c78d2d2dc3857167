"""The way out: which proxy a call takes, and HTTP clients that take it."""
