"""Render a fleet repo into the bundle of one machine. Nothing here reads or changes a machine."""
