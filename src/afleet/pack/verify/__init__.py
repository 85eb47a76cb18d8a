"""Verify that the deployed hooks work. Hooks fail open, so a broken one would otherwise go unnoticed."""
