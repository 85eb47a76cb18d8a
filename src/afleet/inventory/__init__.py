"""Add, list and remove machines and projects."""
