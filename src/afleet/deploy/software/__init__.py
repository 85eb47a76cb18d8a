"""Determine which software a machine lacks, and build the scripts that install it."""
