"""What the server says of a job, under the API's own names. Times are RFC 3339."""

from typing import Any, Literal, TypedDict

Status = Literal[
    "queued", "running", "waiting", "paused", "succeeded", "dead", "cancelled", "discarded", "undone", "skipped"
]
Priority = Literal["high", "normal", "low"]

# Python 3.10 has no NotRequired, so the keys that are always there are in base classes.
_Classed = TypedDict("_Classed", {"class": str, "message": str})
_MaybeClassed = TypedDict("_MaybeClassed", {"class": str}, total=False)


class Failure(_Classed, total=False):
    node: str
    index: int
    attempts: int
    status: int
    uncertain: bool
    """An effect of the node may have happened."""


class _Question(TypedDict):
    name: str
    text: str
    asked_at: str


class Question(_Question, total=False):
    schema: Any
    expires_at: str


class _Job(TypedDict):
    id: str
    graph: str
    queue: str
    status: Status
    failure: Failure | None


class Job(_Job, total=False):
    """A job's record, as a producer sees it."""

    version: int
    priority: Priority
    output: Any
    questions: list[Question]
    undoing: Status
    """While the job undoes its work, the status in which it then ends."""
    skipped_for: str
    input_digest: str
    schedule: str
    scheduled_at: str
    enqueued_at: str
    wakes_at: str
    ended_at: str
    erased_at: str


class _Event(TypedDict):
    cursor: str
    """Give it to `watch` as `after` to go on from this event."""
    kind: str
    """Such as "progress" or "job_ended". Later releases may add kinds."""


class Event(_Event, _MaybeClassed, total=False):
    at: str
    id: str
    """The job's."""
    graph: str
    node: str
    attempt: int
    wait_ns: int
    took_ns: int
    status: Status
    message: str
    by: str
    data: Any
