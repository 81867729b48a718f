"""How the trial asks a worker for a fault inside the commit: a file, which the worker that obeys it removes."""

import os
import time


def give(folder, name, pid="any", text="", seconds=20):
    """Whether it was taken in time."""
    order, draft = folder / f"{name}.{pid}", folder / f"{name}.{pid}.draft"
    draft.write_text(text)
    draft.rename(order)
    deadline = time.monotonic() + seconds
    while order.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return not remove(order)


def find(folder, name):
    return next(filter(os.path.exists, (folder / f"{name}.{pid}" for pid in (os.getpid(), "any"))), None)


def take(folder, name):
    return bool(order := find(folder, name)) and remove(order)


def remove(order):
    try:
        order.unlink()
    except FileNotFoundError:
        return False
    return True
