"""Feishu's documents, read and written with the rights of whoever asks."""
