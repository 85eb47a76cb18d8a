"""Measure how much of the model's context the instructions of a machine take."""
