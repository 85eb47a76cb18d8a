"""One module for each command or family of commands. They parse arguments and print results."""
