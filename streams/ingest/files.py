"""The transcripts under the paths that a user gives, and their events, oldest file first."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from stats.decoder import Event
from stats.times import epoch_ms
from streams.errors import Failure

from .problems import Problems
from .transcript import Transcript

STDIN = Path("-")


def default_folders() -> list[Path]:
    """The folders in which the agents found on this machine keep their transcripts."""
    home = Path.home()
    claude = [home / ".claude", home / ".config" / "claude"]
    if configured := os.environ.get("CLAUDE_CONFIG_DIR"):
        claude.insert(0, Path(configured).expanduser())
    folders = [*(folder / "projects" for folder in claude), home / ".local" / "share" / "wcode" / "sessions"]
    return list(dict.fromkeys(folder for folder in folders if os.path.isdir(folder)))  # noqa: PTH112 (never raises)


def paths_or_default(paths: Iterable[Path] | None) -> list[Path]:
    chosen = list(paths or ()) or default_folders()
    if not chosen:
        raise Failure("no agent's transcripts were found on this machine; give a file or a folder")
    return chosen


def read_events(paths: Iterable[Path], problems: Problems, labels: Mapping[str, str] | None = None) -> Iterator[Event]:
    """Every event under these paths. What cannot be read goes to `problems`, and the rest goes on."""
    files = _find(paths, problems)
    for path in sorted(files, key=_age) if len(files) > 1 else files:
        transcript = Transcript(Path("stdin") if path == STDIN else path, problems, named=files[path], labels=labels)
        try:
            with _open(path) as stream:
                yield from transcript.events(stream)
        except OSError as error:
            # An agent may clear away an old file between the listing and the reading.
            if files[path] or not isinstance(error, FileNotFoundError):
                problems.add(f"{path}: {error.strerror}")


def _find(paths: Iterable[Path], problems: Problems) -> dict[Path, bool]:
    """Each file once, and whether it was named rather than found in a folder."""
    found: dict[str, tuple[Path, bool]] = {}
    for path in paths:
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (never raises)
            found[os.path.realpath(path)] = path, True
        else:
            for file in _walk(path, problems):
                found.setdefault(os.path.realpath(file), (file, False))
    return dict(found.values())


def _walk(folder: Path, problems: Problems) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, onerror=lambda error: problems.add(f"{error.filename}: {error.strerror}")):
        for name in names:
            # No other file is even opened: wcode's manifest.json can hold API keys.
            if name.lower().endswith(".jsonl") and not _is_pipe(file := Path(parent, name)):
                yield file


def _is_pipe(path: Path) -> bool:
    with suppress(OSError):
        return path.is_fifo()
    return False


def _age(path: Path) -> tuple[int, int, Path]:
    """A file is as old as its first event: copying and syncing change the times that the file system keeps."""
    # A pipe can be read only once. A file that cannot be read is reported when its turn comes.
    with suppress(OSError):
        if path != STDIN and path.is_file():
            modified = path.stat().st_mtime_ns // 1_000_000
            with path.open("rb") as stream:
                first = next(Transcript(path, Problems(lambda _: None), named=False).events(stream), None)
            return epoch_ms(first.time) if first and first.time else modified, modified, path
    return sys.maxsize, 0, path


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    # Not sys.stdin itself, whose lock Python needs at exit while a reader may still be waiting for a line.
    return open(0 if path == STDIN else path, "rb", buffering=1 << 18, closefd=path != STDIN)
