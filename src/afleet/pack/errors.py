"""The errors that users see as a message, with no traceback."""


class AfleetError(Exception):
    """An error that the user can fix. The message names the location, the cause and the next step."""


class UsageError(AfleetError):
    """The command line is invalid. afleet exits with status 2."""
