"""Coding agents: where and when their programs run."""
