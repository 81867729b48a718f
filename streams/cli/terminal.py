"""Messages for the terminal, which users' text cannot steer."""

import sys

from streams.printable import printable


def say(message: str) -> None:
    """Write one line of progress or trouble to standard error."""
    print(printable(message), file=sys.stderr, flush=True)
