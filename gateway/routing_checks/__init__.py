"""Warns of bindings that cannot work, and explains where a message would go."""
