"""Timing, with each contestant in a fresh process so that none shares another's threads."""

import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# We keep freed buffers, so PyTorch may too.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1)}


def seconds(work: Callable[[], object], repeats: int = 5, warm_up: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def isolated(
    function: Callable[..., Any], *arguments: Any, **environment: str
) -> tuple[Any, float]:
    """The result of `function` in a new process, and that process's peak memory in GB."""
    before = dict(os.environ)
    os.environ.update(environment)
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_with_peak, function, *arguments).result()
    finally:
        os.environ.clear()
        os.environ.update(before)


def data_folder() -> Path:
    """The real data."""
    if "KERAS_IN2I_DATA" not in os.environ:
        raise SystemExit("This part needs KERAS_IN2I_DATA; see docs/development.md.")
    return Path(os.environ["KERAS_IN2I_DATA"])


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
