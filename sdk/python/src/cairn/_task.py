"""One run of a handler."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import Any

from . import _messages as m
from ._failure import TaskError, WireError, classify, unusable_result
from ._json import dumps

log = logging.getLogger("cairn")

_MAX_PROGRESS_BYTES = 64 << 10


class Task:
    """What a handler gets beside its input."""

    def __init__(self, item: m.Item, report: Callable[[str], None]) -> None:
        self.key = item.key
        """The idempotency key. Pass it to the provider: it is the same for every try and takeover."""
        self.job = item.job
        """The job's id."""
        self.node = item.node
        self.attempt = item.attempt
        """From 1. A takeover does not raise it."""
        self.traceparent = item.traceparent
        """The job's W3C trace, if it has one."""
        self.last_progress: Any = item.progress
        """The last progress that was stored before this run, or None. Resume from it."""
        self.signal = threading.Event()
        """Is set once the task is cancelled, timed out or someone else's. An async handler is also cancelled."""
        self._report = report

    def progress(self, progress: object) -> None:
        """Reports up to 64 KiB of JSON. It returns at once, and of reports in quick succession the last is sent."""
        json = dumps(progress)
        if len(json.encode()) <= _MAX_PROGRESS_BYTES:
            self._report(json)
        else:
            log.warning("job %r: its progress was dropped: it is over 64 KiB", self.job)

    def raise_if_stopped(self) -> None:
        """Ends a plain handler whose signal is set. One that returns instead has its result taken for complete."""
        if self.signal.is_set():
            raise asyncio.CancelledError  # not an Exception, so a handler's own `except Exception` lets it pass


Handler = Callable[[Any, Task], object]


class _GivenBackError(Exception):
    """The task has gone back to the server, so its handler must not begin."""


class Run:
    """Calls a handler on a thread of its own, and sends its finish. What is awaitable goes on to the loop."""

    def __init__(self, name: str, item: m.Item, send: Callable[[m.Order], None], loop: asyncio.AbstractEventLoop):
        self.name = name
        self._item = item
        self._send = send
        self._loop = loop
        self._task = Task(item, lambda json: send(m.Progress(item.token, json)))
        self._stopped: TaskError | None = None
        self._awaiting: asyncio.Task[Any] | None = None  # used only on the loop
        self._begun = False
        self._allowed: SimpleQueue[bool] = SimpleQueue()

    def start(self, handler: Handler) -> None:
        def run() -> None:
            self._send(m.Finish(self._item.token, self._call(handler)))

        threading.Thread(target=run, name=f"cairn {self.name}", daemon=True).start()

    def allow(self, allowed: bool) -> None:
        self._allowed.put(allowed)

    def stop(self, why: TaskError) -> None:
        if not self._stopped:  # a second cancellation would cut the handler's clean-up short
            self._stopped = why
            self._task.signal.set()
            self._loop.call_soon_threadsafe(lambda: self._awaiting and self._awaiting.cancel(str(why)))

    def _call(self, handler: Handler) -> str | WireError | None:
        try:
            if inspect.iscoroutinefunction(handler):
                result: object = self._begin_on_loop(handler)
            else:
                self._begin()
                result = handler(self._item.input, self._task)
            if inspect.isawaitable(result):
                result, raised = asyncio.run_coroutine_threadsafe(self._await(result), self._loop).result()
                if raised:
                    raise raised
        except _GivenBackError:
            return None
        except BaseException as raised:  # even sys.exit() ends only the task
            error = classify(raised, self._stopped)
            trace = raised if error.error_class == "error" else None
            log.warning("job %r failed as %s: %s", self._item.job, error.error_class, error.message, exc_info=trace)
            return error
        try:
            return dumps(result)
        except Exception as raised:
            log.warning("job %r: the result cannot be used: %s", self._item.job, raised)
            return unusable_result(raised)

    async def _await(self, awaitable: Awaitable[object]) -> tuple[object, BaseException | None]:
        """Returns what is raised, since a SystemExit that got out would stop the loop."""
        try:
            self._awaiting = asyncio.current_task()
            if self._stopped and self._begun and self._awaiting:  # a plain handler has returned it
                self._awaiting.cancel()
            return await awaitable, None
        except BaseException as raised:
            return None, raised

    async def _begin_on_loop(self, handler: Callable[[Any, Task], Awaitable[object]]) -> object:
        self._begin()  # only now, since another handler may have blocked the loop
        return await handler(self._item.input, self._task)

    def _begin(self) -> None:
        self._send(m.Start(self._item.token))
        if not self._allowed.get():
            raise _GivenBackError
        if why := self._stopped:
            raise TaskError(why.error_class, m.NOT_BEGUN, outcome="did_not_happen")
        self._begun = True
