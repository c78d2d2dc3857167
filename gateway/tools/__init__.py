"""Gives agents their tools: files, commands, the web, MCP and messages."""
