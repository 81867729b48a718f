"""An event loop for a background thread, which works while the interpreter exits and stands still for a fork."""

import asyncio
import selectors
from collections.abc import Callable
from threading import Lock
from typing import Any


class BackgroundLoop(asyncio.SelectorEventLoop):
    """Its thread holds `awake`, except while it waits for something to happen."""

    def __init__(self, awake: Lock) -> None:
        super().__init__(_Selector(awake))

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        # Thread pools refuse work once the program is ending, when a host's name may still have to be looked up.
        outcome = self.create_future()
        try:
            outcome.set_result(func(*args))
        except Exception as error:
            outcome.set_exception(error)
        return outcome


class _Selector(selectors.DefaultSelector):
    def __init__(self, awake: Lock) -> None:
        super().__init__()
        self._awake = awake

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._awake.release()
        try:
            return super().select(timeout)
        finally:
            self._awake.acquire()
