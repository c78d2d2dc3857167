"""The commands that check and serve a team. They need every capability."""
