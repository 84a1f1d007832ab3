"""A certificate in a mounted folder, served afresh whenever it is rotated."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
from watchdog import events
from watchdog.observers import Observer

from rolecall.core.errors import UserError
from rolecall.serving.certificates import Pair, server_context

log = structlog.get_logger()

# Not opening or reading, which our own reload causes. Kubelet's swap of a symlink is a move.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


def is_mounted(folder: Path) -> bool:
    return (folder / "tls.crt").exists()


@contextmanager
def mounted_certificate(folder: Path) -> Iterator[ssl.SSLContext]:
    tls, loop = server_context(), asyncio.get_running_loop()

    def load() -> None:
        Pair((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes()).load_into(tls)

    def reload() -> None:
        try:
            load()
        except OSError as error:  # one of the two files may not be written yet
            log.debug("kept the last certificate", folder=str(folder), error=str(error))

    class Handler(events.FileSystemEventHandler):
        def on_any_event(self, event: events.FileSystemEvent) -> None:
            loop.call_soon_threadsafe(reload)

    observer = Observer()
    observer.schedule(Handler(), str(folder), event_filter=_WRITES)
    observer.start()
    try:
        try:
            load()
        except OSError as error:
            raise UserError(f"{folder}: cannot serve tls.crt with tls.key: {error}") from None
        yield tls
    finally:
        observer.stop()
        observer.join()
