"""Open a Claude Code session in a project."""
