"""Create a fleet, or join one."""
