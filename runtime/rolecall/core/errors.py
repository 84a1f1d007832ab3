"""The error that is shown to a person instead of a traceback."""


class UserError(Exception):
    """Bad input or a missing prerequisite. The message names the place and the cause."""
