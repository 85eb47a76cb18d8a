"""Guide a new fleet through its first setup."""
