"""Static analysis of a shell command line: which paths it reads and writes, and which programs it runs.

`analyze` is the entry point. `words` and `syntax` parse the text into `nodes`. `walk` simulates the tree on
the `state` of a shell, using `expand` for words and `builtins` for shell builtins. `run` handles external
programs, whose effects `programs` describes. Nothing is executed.
"""
