"""Copy a machine's existing setup, or one local edit, into the fleet repo."""
