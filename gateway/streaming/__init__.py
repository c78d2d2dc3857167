"""Previews of replies that are being written, and typing indicators."""
