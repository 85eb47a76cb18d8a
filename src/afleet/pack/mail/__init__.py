"""The ledger's mail topic: sending, routing and delivery to sessions."""
