"""Gives agents their repositories and the `pull_request` tool."""
