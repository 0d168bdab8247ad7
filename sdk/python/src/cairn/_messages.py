"""What a taker and its keeper say to each other, pickled, over the keeper's standard input and output."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from ._failure import ErrorClass, WireError

NOT_BEGUN = "it was told to stop before its handler began"


@dataclass
class Item:
    """A task, as a take's reply gives it."""

    token: str = field(repr=False)
    job: str
    node: str
    input: Any
    key: str
    attempt: int
    beat_ms: int
    progress: Any
    timeout_ms: int | None
    traceparent: str | None


@dataclass
class Take:
    name: str
    max: int


class Drain:
    """Has the tasks of any take that is still out given back."""


@dataclass
class Start:
    """Asks whether a handler may begin. A task that starts late could be another taker's by then."""

    token: str


@dataclass
class Progress:
    token: str
    json: str


@dataclass
class Finish:
    token: str
    ending: str | WireError | None
    """The result as JSON, the error, or None if it was not allowed to begin."""


Order = Take | Drain | Start | Progress | Finish


@dataclass
class Taken:
    name: str
    items: list[Item]


@dataclass
class Refused:
    """Answers a take that can never succeed."""

    name: str
    message: str
    status: int


@dataclass
class Started:
    token: str
    allowed: bool


@dataclass
class Stopped:
    token: str
    error_class: ErrorClass
    message: str


@dataclass
class Finished:
    token: str


@dataclass
class Log:
    message: str


Report = Taken | Refused | Started | Stopped | Finished | Log


def write(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def read(pipe: IO[bytes]) -> Iterator[Any]:
    """Ends when the writer does, even in the middle of a message."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
