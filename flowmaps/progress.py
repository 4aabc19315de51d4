"""The progress bar."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def shown(items: Iterable[T], stage: str, progress: bool) -> Iterable[T]:
    """The items, with a bar on a terminal once they have taken two seconds."""
    return tqdm(items, stage, delay=2, leave=False, disable=None if progress else True)
