"""Reminders and tasks that people schedule in a chat."""
