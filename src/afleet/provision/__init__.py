"""The interface for pyinfra's own command. Fleet repos import entry.py by name."""
