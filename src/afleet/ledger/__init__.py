"""Replicate events between machines. The event store is in pack/ledger/."""
