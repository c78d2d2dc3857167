"""Model providers' outages, and settings that a model ignores."""
