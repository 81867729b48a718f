"""Runs a command that goes on until it is told to stop, or one that a stop leaves unfinished."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop


def run_until_stopped(*jobs: Coroutine[Any, Any, object]) -> None:
    """SIGTERM and Ctrl-C cancel the jobs and wait for them, as does a job that fails. A second signal does not."""
    uvloop.run(_supervise(jobs))


def run_to_the_end(job: Coroutine[Any, Any, int]) -> int:
    """SIGTERM ends it at once, with a shell's code for that. A container's first process would ignore it by default."""
    before = signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    try:
        return asyncio.run(job)
    finally:
        signal.signal(signal.SIGTERM, before)


async def _supervise(jobs: tuple[Coroutine[Any, Any, object], ...]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        task.add_done_callback(lambda done: stop.set() if not done.cancelled() and done.exception() else None)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, lambda: os._exit(130) if stop.is_set() else stop.set())
    await stop.wait()
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
