"""OpenAI's chat API, in which each agent is a model."""
