"""Teams that several tests use."""

TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": ["pm", "dev"]},
    {"id": "pm", "name": "PM"},
    {"id": "dev", "name": "Dev"},
]
