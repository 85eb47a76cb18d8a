"""The ledger's topics for the status of agents, machines and repo health."""
