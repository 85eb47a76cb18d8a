"""The client of Codex's app server, and Codex's trust in afleet's hooks."""
