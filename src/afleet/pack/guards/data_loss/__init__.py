"""The data-loss guard, which saves the work that a command would discard, and asks where it cannot.

`file_commands` and `git_commands` fill in the `Losses` of a tool call, and `guard` acts on them.
"""
