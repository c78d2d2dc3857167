"""What comes in: who may send it, and the commit that accepts it."""
