"""The text for each limit at which the analysis stops. docs/guards.md lists the limits."""

TOO_MANY_WORDS = "it has over 100,000 words and parts of words"
NESTING_TOO_DEEP = "it nests too deeply"
TEXT_TOO_LONG = "it has over 256 KB of inline code, or of names in one list"
TOO_MUCH_CODE = "it has too many commands, functions, variables or arguments"
TOO_MANY_ENTRIES = "it searches over 3,000 directory entries"
BUDGET_EXHAUSTED = "its loops and globs take too many steps to analyze"
DEADLINE_PASSED = "the check ran out of time"

# At these limits all code is analyzed, but not for every item that it is applied to.
REPETITION_LIMITS = frozenset((TOO_MANY_ENTRIES, BUDGET_EXHAUSTED))
NO_DEADLINE = float("inf")
