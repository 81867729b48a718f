"""The transcript formats, and which of them a line belongs to."""

from streams.ingest.readers.base import SIGNATURE, Origin, Reader
from streams.ingest.readers.claude import ClaudeReader
from streams.ingest.readers.codex import CodexReader
from streams.ingest.readers.lines import decode_line
from streams.ingest.readers.pi import PiReader
from streams.ingest.readers.plain import PlainReader
from streams.ingest.readers.wcode import WcodeReader

__all__ = ["READERS", "Origin", "Reader", "recognise"]

READERS: tuple[type[Reader], ...] = (ClaudeReader, CodexReader, PiReader, WcodeReader, PlainReader)


def recognise(line: bytes) -> Reader | None:
    """A new reader for the file that holds this line, or None if the line does not give its format away."""
    signature = decode_line(SIGNATURE, line)
    return next((reader() for reader in READERS if reader.recognises(signature)), None)
