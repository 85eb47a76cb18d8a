"""The secrets guard, which keeps credentials out of sessions and commits."""
