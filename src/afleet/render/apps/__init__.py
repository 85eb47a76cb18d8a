"""Render the configuration of the agent apps other than Claude Code that the fleet lists."""
