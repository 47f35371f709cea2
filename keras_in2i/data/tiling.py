"""Cutting a scene into overlapping tiles, and working through jobs in parallel but in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from keras_in2i.data.raster import Window

Job = TypeVar("Job")
Result = TypeVar("Result")
WORKERS = 3  # one each to read, compute and write


def with_margin(window: Window, margin: int, shape: tuple[int, int]) -> tuple[Window, Window]:
    """`window` grown by `margin` within `shape`, and where the original lies inside it."""
    top, left = max(0, window.top - margin), max(0, window.left - margin)
    bottom = min(shape[0], window.top + window.height + margin)
    right = min(shape[1], window.left + window.width + margin)
    inner = Window(window.top - top, window.left - left, window.height, window.width)
    return Window(top, left, bottom - top, right - left), inner


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int = WORKERS
) -> Iterator[Result]:
    """Like `map`, on threads, with no more than `workers` results held at a time."""
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Result]] = deque()
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) >= workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
