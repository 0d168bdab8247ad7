"""Turns what a handler raises into the error of a finish."""

import errno
import math
import traceback
from dataclasses import dataclass
from typing import Literal
from urllib.error import URLError

from ._api import is_outage

ErrorClass = Literal[
    "transient", "rate_limited", "timeout", "invalid", "auth", "quota", "wedged", "conflict", "expired", "error"
]
Outcome = Literal["did_not_happen", "may_have_happened"]

_MAX_MESSAGE = 4000
# These go by name, which also finds the errors of requests, httpx and aiohttp without importing them.
_TIMED_OUT = {"TimeoutError", "Timeout", "TimeoutException"}
_DISCONNECTED = {"ConnectionError", "gaierror", "IncompleteRead", "NetworkError", "ClientConnectionError"}


class TaskError(Exception):
    """Raise it from a handler to fail the task in a class. It is also found as the cause of another error.

    By default "transient", "rate_limited" and "timeout" are retried, after at least `retry_after` seconds.
    Without an `outcome`, "rate_limited", "invalid", "auth" and "quota" mean that nothing happened, and the
    other classes that it may have.
    """

    def __init__(
        self, error_class: ErrorClass, message: str, *, retry_after: float | None = None, outcome: Outcome | None = None
    ) -> None:
        super().__init__(error_class, message)  # both, or it could not be unpickled from a process pool
        self.error_class = error_class
        self.message = message
        self.retry_after = retry_after
        self.outcome = outcome

    def __str__(self) -> str:
        return str(self.message)


@dataclass(frozen=True)
class WireError:
    error_class: str
    message: str
    outcome: str | None = None
    retry_after_ms: int | None = None

    def fields(self) -> dict[str, object]:
        message = self.message[:_MAX_MESSAGE].encode(errors="replace").decode()
        optional = {"outcome": self.outcome, "retry_after_ms": self.retry_after_ms}
        return {"class": self.error_class, "message": message} | {k: v for k, v in optional.items() if v}


def classify(raised: BaseException, stopped: TaskError | None) -> WireError:
    """`stopped` is why the handler was told to stop, if it was."""
    chain: list[BaseException] = []
    link: object = raised
    while isinstance(link, BaseException) and link not in chain:
        chain.append(link)
        link = link.reason if isinstance(link, URLError) else link.__cause__
    message = ": ".join(map(_describe, chain))

    if marked := next((error for error in chain if isinstance(error, TaskError)), stopped):
        wait = marked.retry_after
        wait_ms = math.ceil(wait * 1000) if isinstance(wait, int | float) and 0 < wait < math.inf else None
        return WireError(_plain(marked.error_class), message, marked.outcome and _plain(marked.outcome), wait_ms)
    # Even a refused connection gets no outcome: the handler may have made other calls before it.
    names = {kind.__name__ for error in chain for kind in type(error).__mro__}
    if names & _TIMED_OUT:
        return WireError("timeout", message)
    if names & _DISCONNECTED or any(_is_unreachable(error) or is_outage(error) for error in chain):
        return WireError("transient", message)
    return WireError("error", message)


def unusable_result(why: BaseException) -> WireError:
    """The handler has done its work, so the class's usual "nothing happened" would be false."""
    return WireError("invalid", f"the result cannot be used: {why}", "may_have_happened")


def _is_unreachable(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH)


def _plain(name: object) -> str:
    """The keeper could not unpickle a type of the program's own, such as an enum."""
    return str(getattr(name, "value", name))


def _describe(error: BaseException) -> str:
    if isinstance(error, TaskError):
        return str(error)
    return "".join(traceback.format_exception_only(error)).strip()
