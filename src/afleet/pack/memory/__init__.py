"""The ledger's memory topic: handovers, notes and decisions."""
