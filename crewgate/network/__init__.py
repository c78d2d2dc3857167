"""Outgoing connections: which proxy a call uses, and HTTP clients that follow that rule."""
