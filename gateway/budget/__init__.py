"""Caps on spending, and cost reports."""
