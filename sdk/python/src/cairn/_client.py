"""The producer's side of Cairn."""

import math
import random
import time
import uuid
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, cast
from urllib.parse import quote

from ._api import CairnError, is_outage, locate
from ._job import Event, Job, Priority
from ._json import dumps, loads

_REQUEST_LIMIT = 30.0
_LONG_POLL = 20.0
_SILENCE = 60.0  # a stream that has not even brought a keep-alive for this long is taken for lost
_BREATH = 0.1  # keeps a loop from spinning on a server that answers at once


class Client:
    """Enqueues and follows jobs. Threads may share one. A call that fails raises CairnError.

    The defaults are CAIRN_URL and CAIRN_PRODUCER_TOKEN. A call keeps trying through an outage for `retry_for` seconds.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_for: float = 30) -> None:
        self._server = locate(url, token, "CAIRN_PRODUCER_TOKEN")
        self._retry_for = retry_for

    def enqueue(
        self,
        graph: str,
        input: Mapping[str, object] | None = None,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        queue: str | None = None,
        priority: Priority | None = None,
        version: int | None = None,
        not_before: datetime | None = None,
        deadline: datetime | None = None,
    ) -> str:
        """Returns the job's id once the job is stored. Enqueuing an id again does nothing. The default is random."""
        fields = _given(graph=graph, input=input, labels=labels, queue=queue, priority=priority, version=version)
        return self._store("jobs", id, fields | _given(not_before=_time(not_before), deadline=_time(deadline)))

    def signal(self, name: str, key: str | int, data: object = None, *, id: str | None = None) -> str:
        """Sends a signal to the job that waits for its name and key, now or later. Returns its id."""
        return self._store("signals", id, _given(name=name, key=key, data=data))

    def get(self, id: str) -> Job | None:
        """Returns None if no worker has seen the job yet, or its retention has ended."""
        return self._find(_about(id, "job"), math.inf)

    def wait(self, id: str, *, timeout: float | None = None) -> Job:
        """Returns once the job has ended or paused: check its status. Raises TimeoutError after `timeout` seconds."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            poll = max(0, min(_LONG_POLL, deadline - time.monotonic()))
            try:
                job = self._find(f"{_about(id, 'job/wait')}&timeout={math.ceil(poll * 1000)}ms", deadline)
            except CairnError as error:
                if not is_outage(error) or time.monotonic() < deadline:
                    raise
                job = None
            if job and job["status"] not in ("queued", "running", "waiting"):
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {id!r} has not ended or paused in {timeout}s")
            time.sleep(_BREATH)

    def cancel(self, id: str) -> Job:
        """Ends the job once its work is undone, or keeps it from starting."""
        return cast(Job, self._repeat(_about(id, "job/cancel"), ""))

    def answer(self, id: str, answer: object, *, question: str | None = None) -> Job:
        """Answers a paused job. Any question but the job's first must be named.

        It is sent once, since a repeat of an answer that did arrive would be refused.
        """
        body = dumps({"answer": answer, **_given(question=question)})
        return cast(Job, self._server.send(_about(id, "job/resume"), body, _REQUEST_LIMIT))

    def watch(self, id: str, *, after: str | None = None) -> Generator[Event, None, None]:
        """Yields the job's events from its start, or after a cursor, until it ends. It reconnects with no gap."""
        backoff = _Backoff(self._retry_for)
        while True:
            # With no Accept, an outage is a 503 and not an empty stream, and so counts against retry_for.
            headers = {"Last-Event-ID": after} if after else {}
            try:
                with self._server.open(_about(id, "job/events"), None, _SILENCE, headers) as response:
                    backoff = _Backoff(self._retry_for)
                    ended = response.status == 204
                    for event in _events(response):
                        after, ended = event["cursor"], event["kind"] == "job_ended"
                        yield event
                if ended:
                    return
                time.sleep(_BREATH)
            except CairnError as error:
                backoff.after(error)

    def _store(self, route: str, id: str | None, fields: dict[str, object]) -> str:
        id = str(uuid.uuid4()) if id is None else id
        try:
            self._repeat(route, dumps({**fields, "id": id}))
        except CairnError as error:
            error.id = id
            raise
        return id

    def _find(self, route: str, deadline: float) -> Job | None:
        try:
            return cast(Job, self._repeat(route, None, deadline))
        except CairnError as error:
            if error.status != 404:
                raise
        # A wrong URL gives a 404 too, and must not pass for a job that does not exist.
        self._repeat("session", None, deadline)
        return None

    def _repeat(self, route: str, body: str | None, deadline: float = math.inf) -> Any:
        """Is only for requests that are safe to repeat."""
        backoff = _Backoff(self._retry_for)
        while True:
            # A long poll that ends at the deadline gets a second to bring its reply.
            limit = min(_REQUEST_LIMIT, max(0, deadline - time.monotonic()) + 1)
            try:
                return self._server.send(route, body, limit)
            except CairnError as error:
                if time.monotonic() >= deadline:
                    raise
                backoff.after(error)


class _Backoff:
    """The pauses of one outage."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pause = _BREATH
        self._give_up_at = math.inf

    def after(self, error: CairnError) -> None:
        """Pauses before the next try, or raises the error if there should be none."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + self._seconds)
        if not is_outage(error) or time.monotonic() >= self._give_up_at:
            raise error
        time.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, 1)


def _events(lines: Iterable[bytes]) -> Iterator[Event]:
    """Reads server-sent events. One that the stream's end cuts short is never given."""
    cursor = ""
    data: list[bytes] = []
    for line in lines:
        field, _, value = line.rstrip(b"\r\n").partition(b":")
        if field == b"id":
            cursor = value.removeprefix(b" ").decode("latin-1")  # as http.client will encode it
        elif field == b"data":
            data.append(value)
        elif line in (b"\n", b"\r\n") and data:
            yield cast(Event, {**loads(b"\n".join(data)), "cursor": cursor})
            data = []


def _about(id: str, route: str) -> str:
    return f"{route}?id={quote(id, safe='')}"


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _time(moment: datetime | None) -> str | None:
    if moment and moment.utcoffset() is None:
        raise ValueError("a time needs its zone, as in datetime.now(timezone.utc)")
    return moment.isoformat() if moment else None
