"""Listing, following, stopping and retrying requests."""
