"""Talking to the team: turns, the console's and terminal's chats, and chat commands."""
