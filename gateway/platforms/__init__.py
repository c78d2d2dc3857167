"""Our accounts on the chat platforms, and what goes out through them."""
