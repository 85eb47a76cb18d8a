"""The `afleet snapshot` commands: list, show and restore the work that the data-loss guard saved."""
