"""Progress on standard error: bars in a terminal, plain lines elsewhere, and seconds per stage."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

log = logging.getLogger("cgc_spark")

_PLAIN_LINE_SECONDS = 30
_seconds: ContextVar[dict[str, float]] = ContextVar("seconds")


@contextmanager
def stopwatch() -> Iterator[dict[str, float]]:
    """Collect the seconds of the stages in this block, and their `total`."""
    seconds: dict[str, float] = {}
    token, start = _seconds.set(seconds), time.monotonic()
    try:
        yield seconds
    finally:
        seconds["total"] = round(time.monotonic() - start, 2)
        _seconds.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    elapsed, seconds = time.monotonic() - start, _seconds.get({})
    seconds[name] = round(seconds.get(name, 0) + elapsed, 2)
    log.info("%s: %.1f s", name, elapsed)


@contextmanager
def watching(name: str, total: int, done: Callable[[], int]) -> Iterator[None]:
    """Show how many of `total` images are done, with the rate and the time left."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console, stop, start = Console(stderr=True), threading.Event(), time.monotonic()
    live = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = TextColumn(name), BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, transient=True, disable=not live)
    task = bar.add_task("", total=total)

    def tick() -> None:
        while not stop.wait(0.25 if live else _PLAIN_LINE_SECONDS):
            count = min(done(), total)
            rate = count / (time.monotonic() - start)
            left = timedelta(seconds=round((total - count) / rate)) if rate else "?"
            line = f"{count:,}/{total:,} images, {rate:,.0f}/s, {left} left"
            if live:
                bar.update(task, completed=count, description=line)
            else:
                log.info("%s: %s", name, line)

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    if live:
        bar.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if live:
            bar.stop()
