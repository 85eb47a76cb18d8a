"""Snapshots: copies of work that a command was about to discard, kept in the state directory."""

SNAPSHOT_DIRECTORY = "/snapshots"  # below the state directory
