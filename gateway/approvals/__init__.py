"""Questions to people, and their approvals and answers."""
