"""The transcript formats, and which of them a line belongs to."""

from .base import SIGNATURE, Origin, Reader
from .claude import ClaudeReader
from .codex import CodexReader
from .lines import decode_line
from .pi import PiReader
from .plain import PlainReader
from .wcode import WcodeReader

__all__ = ["READERS", "Origin", "Reader", "recognise"]

READERS: tuple[type[Reader], ...] = (ClaudeReader, CodexReader, PiReader, WcodeReader, PlainReader)


def recognise(line: bytes) -> Reader | None:
    """A new reader for the file that holds this line, or None if the line does not give its format away."""
    signature = decode_line(SIGNATURE, line)
    return next((reader() for reader in READERS if reader.recognises(signature)), None)
