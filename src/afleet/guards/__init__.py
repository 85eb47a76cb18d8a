"""The operator's commands for the guards. The guards themselves are in pack/guards/."""
