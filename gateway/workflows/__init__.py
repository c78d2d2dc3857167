"""Workflows, their triggers and runs, and project boards."""
