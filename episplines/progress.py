"""Progress bars that cost nothing until a job turns out to be slow."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
_PATIENCE = 2.0
_is_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)


@contextmanager
def showing(progress: bool | None) -> Iterator[None]:
    """Within this, bars are shown always, never, or if None only in a terminal or a notebook."""
    token = _is_wanted.set(progress)
    try:
        yield
    finally:
        _is_wanted.reset(token)


@contextmanager
def waiting(stage: str) -> Iterator[None]:
    """A running clock once the block has taken two seconds. It has a thread, as one call can be slow."""
    wanted = _is_wanted.get()
    if not (
        wanted or (wanted is None and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())))
    ):
        yield
        return
    done = Event()

    def watch() -> None:
        if not done.wait(_PATIENCE):
            from tqdm.auto import tqdm

            with tqdm(desc=stage, bar_format="{desc} [{elapsed}]", leave=False) as bar:
                while not done.wait(0.5):
                    bar.refresh()

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def shown(items: Iterable[T], stage: str, unit: str) -> Iterator[T]:
    """The items, counted by a bar once they have taken two seconds."""
    rest, deadline = iter(items), monotonic() + _PATIENCE
    for done, item in enumerate(rest, 1):
        yield item
        if monotonic() > deadline:
            from tqdm.auto import tqdm

            hidden = None if (wanted := _is_wanted.get()) is None else not wanted
            yield from tqdm(rest, stage, initial=done, unit=unit, leave=False, disable=hidden)
