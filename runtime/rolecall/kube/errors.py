"""How a request to the API server fails."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rolecall.core.backoff import Backoff

T = TypeVar("T")

UNREACHABLE = 0

_BACKOFF = Backoff(0.25, 5)
_TRIES_ON_A_SERVER_ERROR = 4


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_outage(self) -> bool:
        """Whether it is about the server or our credentials, and not about this request."""
        return self.status in (UNREACHABLE, 401, 429, 502, 503)


async def patiently(request: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of any length.

    Other server errors get a few tries only: they can come from a webhook that chokes on one
    resource, which must not hold a worker for ever.
    """
    server_errors = 0
    for failures in itertools.count(1):
        try:
            return await request()
        except ApiError as error:
            if not error.is_outage:
                server_errors += 1
                if error.status < 500 or server_errors == _TRIES_ON_A_SERVER_ERROR:
                    raise
        await asyncio.sleep(_BACKOFF.delay(failures))
    raise AssertionError("unreachable")
