"""The accounts' webhooks and health, and posts that did not get through."""
