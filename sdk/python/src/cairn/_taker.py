"""Takes tasks while there are free slots, and runs their handlers."""

import asyncio
import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from queue import SimpleQueue
from typing import TypeVar

from . import _messages as m
from ._api import CairnError, locate
from ._child import Child
from ._failure import TaskError
from ._task import Handler, Run, log

_H = TypeVar("_H", bound=Handler)

_MAX_TAKE = 1000


class Taker:
    """Runs handlers for tasks. The defaults, CAIRN_URL and CAIRN_TASK_TOKEN, are read by `run`."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._url, self._token = url, token
        self._handlers: dict[str, tuple[Handler, int]] = {}
        # A SimpleQueue is safe in a signal handler. None says that the keeper has ended.
        self._inbox: SimpleQueue[m.Report | m.Drain | None] = SimpleQueue()
        self._started = False

    def handle(self, name: str, *, concurrency: int = 1) -> Callable[[_H], _H]:
        """Decorates a plain or async function of (input, task). What it returns is the task's result."""
        if not isinstance(name, str):
            raise TypeError('handle needs the task\'s name, as in @cairn.handle("docs-extract")')
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError("concurrency must be a whole number, from 1")

        def register(handler: _H) -> _H:
            if name in self._handlers:
                raise ValueError(f"{name!r} has a handler already")
            self._handlers[name] = handler, concurrency
            return handler

        return register

    def run(self, *, signals: bool = True, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Takes tasks until it is stopped, and returns once those that are running have finished.

        SIGTERM and SIGINT stop it, unless `signals` is false or this is not the main thread. Async handlers share
        a loop of the taker's, or `loop`, which another thread must be running. Raises CairnError if the server
        refuses the taker.
        """
        if self._started or not self._handlers:
            raise RuntimeError("a taker runs once, after it has been given its handlers")
        server = locate(self._url, self._token, "CAIRN_TASK_TOKEN")
        self._started = True
        with ExitStack() as stack:
            if signals and threading.current_thread() is threading.main_thread():
                stack.enter_context(_on_signal(self.stop))
            loop = loop or stack.enter_context(_own_loop())
            keeper = stack.enter_context(closing(Child(server, self._inbox.put)))
            self._dispatch(keeper, loop)

    def stop(self) -> None:
        """Takes no more tasks. It returns at once, and is safe in any thread and in a signal handler."""
        self._inbox.put(m.Drain())

    def _dispatch(self, keeper: Child, loop: asyncio.AbstractEventLoop) -> None:
        runs: dict[str, Run] = {}
        busy: Counter[str] = Counter()
        taking: set[str] = set()
        stopping = False
        refusal = None
        while runs or taking or not stopping:
            # Takes start here and not in the keeper, so that a process that is blocked leaves tasks to others.
            for name, (_, concurrency) in self._handlers.items():
                if not stopping and name not in taking and busy[name] < concurrency:
                    taking.add(name)
                    keeper.send(m.Take(name, min(concurrency - busy[name], _MAX_TAKE)))
            match self._inbox.get():
                case m.Taken(name, items):
                    taking.remove(name)
                    busy[name] += len(items)
                    for item in items:
                        runs[item.token] = Run(name, item, keeper.send, loop)
                        runs[item.token].start(self._handlers[name][0])
                case m.Refused(name, message, status):
                    taking.remove(name)
                    hint = "" if status == 400 else " (a taker's token is CAIRN_TASK_TOKEN)"
                    refusal = CairnError(f"cannot take {name!r}: {message}{hint}", status)
                    stopping = True
                    keeper.send(m.Drain())
                case m.Drain() if not stopping:
                    stopping = True
                    keeper.send(m.Drain())
                    log.info("stopping, with %d running", len(runs))
                case m.Started(token, allowed):
                    runs[token].allow(allowed)
                case m.Stopped(token, error_class, message) if token in runs:
                    runs[token].stop(TaskError(error_class, message))
                case m.Finished(token):
                    busy[runs.pop(token).name] -= 1
                case m.Log(message):
                    log.warning("%s", message)
                case None:
                    for run in runs.values():
                        run.stop(TaskError("transient", "the task's beats have ended"))
                        run.allow(False)
                    raise RuntimeError("the process that sends Cairn's beats has ended")
        if refusal:
            raise refusal


@contextmanager
def _on_signal(stop: Callable[[], None]) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT)
    taker = os.getpid()

    def on_signal(number: int, _frame: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_DFL)  # so a second signal ends the process at once
        if os.getpid() == taker:
            stop()
        else:  # a process that a handler has forked inherits this function, and must still end when told to
            signal.raise_signal(number)

    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def _own_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """The loop has its own thread, so that an async handler that blocks holds up no plain one, and no stop."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        with closing(loop):
            loop.run_forever()

    threading.Thread(target=run, name="cairn loop", daemon=True).start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
