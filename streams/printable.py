"""Keeps users' text from steering a terminal."""

import re

# Control characters, line separators, the overrides of text direction, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with every character that a terminal would act on written as its escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
