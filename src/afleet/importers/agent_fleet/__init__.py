"""Import a repository of the shell-script Agent Fleet."""
