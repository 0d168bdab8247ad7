"""The beats and the finish of one task, in the keeper."""

import math
import threading
import time
from typing import Any, Protocol

from . import _messages as m
from ._api import CairnError
from ._failure import WireError, unusable_result
from ._json import dumps

_PROGRESS_GAP = 0.25
_FINISH_LIMIT = 30.0
_SLOW_BYTES_PER_SECOND = 50_000  # a large result gets more time, enough for this rate
_MALFORMED = (400, 413)


class Link(Protocol):
    def post(self, verb: str, body: str, limit: float) -> Any: ...
    def report(self, report: m.Report) -> None: ...
    def log_outage(self, error: CairnError) -> None: ...
    def parent_is_frozen(self) -> bool: ...


class Lease:
    def __init__(self, link: Link, item: m.Item) -> None:
        self._link = link
        self._token = item.token
        self._job = item.job
        self._beat_gap = item.beat_ms / 1000
        self._retry_gap = min(self._beat_gap / 4, 1)
        self._timeout = None if item.timeout_ms is None else min(item.timeout_ms / 1000, threading.TIMEOUT_MAX)
        self._changed = threading.Condition()
        self._unsent: str | None = None  # the latest progress, until the server has it
        self._over = False
        # A task that its taker is too busy to begin by then goes back, before its first beat and its time limit.
        self._start_within = min(self._beat_gap, (self._timeout or math.inf) / 2, 1)
        self._start_by = time.time() + self._start_within
        self._may_start: bool | None = None

    def confirm(self) -> bool:
        """Returns whether the task is still ours, once the server has said so. It can then no longer be given back."""
        while (stop := self._beat()) is None:
            time.sleep(self._retry_gap)
        self._may_start = True
        if stop:
            self._log(m.NOT_BEGUN)
            self.finish(WireError("transient", m.NOT_BEGUN, "did_not_happen"))
        return not stop

    def decide_start(self, asked: bool) -> bool:
        """The first call decides whether the handler may begin."""
        with self._changed:
            if self._may_start is None:
                self._may_start = asked and time.time() < self._start_by
            return self._may_start

    def report(self, progress: str) -> None:
        with self._changed:
            self._unsent = progress
            self._changed.notify()

    def keep(self) -> None:
        """Beats until the finish is over, also after a stop."""
        timer = None
        if self._timeout is not None:
            timed_out = m.Stopped(self._token, "timeout", "the task's time is up")
            timer = threading.Timer(self._timeout, self._link.report, [timed_out])
            timer.start()
        self._idle(self._start_within)
        if not self.decide_start(asked=False):
            self.give_back()
        self._idle(self._beat_gap - self._start_within)
        while not self._over:
            began = time.monotonic()
            # A parent that has been stopped does no work, so its tasks should go to others.
            if not self._link.parent_is_frozen() and self._beat() is not None:
                _sleep_until(began + min(_PROGRESS_GAP, self._beat_gap))
                self._idle(began + self._beat_gap - time.monotonic())
            else:
                _sleep_until(began + self._retry_gap)
        if timer:
            timer.cancel()

    def finish(self, ending: str | WireError) -> None:
        """Returns once the server has accepted the ending or a substitute, or never will."""
        fields = {"result": ending} if isinstance(ending, str) else {"error": dumps(ending.fields())}
        progress = self._unsent
        refusal = self._deliver(self._body(**fields, progress=progress))
        if refusal and refusal.status in _MALFORMED and progress is not None:
            refusal = self._deliver(self._body(**fields))
        if refusal and refusal.status in _MALFORMED:
            # The task is still ours. Left to lapse, it would be run again, to the same end.
            error = unusable_result(refusal)
            if isinstance(ending, WireError):
                error = WireError("error", f"{ending.message} ({refusal})", error.outcome)
            self._log(error.message)
            refusal = self._deliver(self._body(error=dumps(error.fields())))
        if refusal:
            self._log(f"its outcome was not accepted: {refusal}")
        self._end()

    def give_back(self) -> None:
        """Is for a task that has had no beat. A shutdown does not wait longer than a lease for it."""
        if refusal := self._deliver(self._body(unstarted="true"), time.monotonic() + 3 * self._beat_gap):
            self._log(f"it could not be given back: {refusal}")
        self._end()

    def await_end(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._over)

    def _end(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()

    def _idle(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._over or self._unsent is not None, seconds)

    def _beat(self) -> bool | None:
        """Returns whether the task is to stop, or None if there was no answer."""
        progress = self._unsent
        try:
            # A lease is three beats, so one that hangs leaves time for another.
            reply = self._link.post("beat", self._body(progress=progress), max(self._beat_gap, 0.5))
        except CairnError as error:
            if progress is not None and error.status in _MALFORMED:
                self._log(f"its progress was dropped: {error}")
                self._forget(progress)
            else:
                self._link.log_outage(error)
            return None
        self._forget(progress)
        if reply["stop"]:
            self._link.report(m.Stopped(self._token, "transient", "the task was told to stop"))
        return bool(reply["stop"])

    def _forget(self, progress: str | None) -> None:
        with self._changed:
            if self._unsent == progress:
                self._unsent = None

    def _deliver(self, body: str, deadline: float = math.inf) -> CairnError | None:
        """Tries through any outage, and returns the server's refusal if there is one."""
        while True:
            try:
                self._link.post("finish", body, _FINISH_LIMIT + len(body) / _SLOW_BYTES_PER_SECOND)
                return None
            except CairnError as error:
                if error.status in (400, 401, 403, 409, 413) or time.monotonic() > deadline:
                    return error
                self._link.log_outage(error)
            time.sleep(self._retry_gap)

    def _body(self, **fields: str | None) -> str:
        """The fields' values are JSON already."""
        rest = "".join(f',"{name}":{json}' for name, json in fields.items() if json is not None)
        return f'{{"token":{dumps(self._token)}{rest}}}'

    def _log(self, message: str) -> None:
        self._link.report(m.Log(f"job {self._job!r}: {message}"))


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))
