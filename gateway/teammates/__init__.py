"""Listing, adding, stopping and starting agents."""
