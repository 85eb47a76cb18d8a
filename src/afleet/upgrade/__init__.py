"""Install another version of afleet."""
