"""Workflows and project boards: one engine for graphs of tasks."""
