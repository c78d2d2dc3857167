"""Notes, key-values, shared memory and the team context."""
