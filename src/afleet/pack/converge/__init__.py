"""Compare a bundle with the disk and the receipt, plan the changes, and apply them atomically."""
