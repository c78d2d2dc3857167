"""What several nodes on one database need, and one node does not."""
