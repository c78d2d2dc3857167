"""Repositories: the gateway's mirrors, the agents' clones, and the way from one to the other."""
