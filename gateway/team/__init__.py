"""The team folder: finding, reading, writing and checking it."""
