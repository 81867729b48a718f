"""The errors that a command shows as one line, without a traceback."""


class Failure(Exception):
    """Something that the user can mend. The message names the cause."""

    exit_code = 1


class WrongCall(Failure):
    """A mistake in the command line or the settings."""

    exit_code = 2
