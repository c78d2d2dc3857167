"""Makes a team and connects it to a model, bots and repositories, from the CLI or the console."""
