"""The keeper is a child process that makes all of a taker's requests.

So a task is kept alive from the moment that it is taken until its finish is accepted. A thread could not do
that: one call into C can hold the GIL for longer than a lease.
"""

import math
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from . import _messages as m
from ._api import CairnError, Server
from ._json import dumps
from ._lease import Lease

# A take is never aborted, since its reply may hold a task. So this is how long a shutdown waits for one.
_TAKE_WAIT = "2s"
_TAKE_LIMIT = 30.0
# A reply that takes longer may have waited for a frozen process, while its tasks went to others.
_LATE_REPLY = 4.0
_OUTAGE_LOG_GAP = 30.0
_PARENT_CHECK_GAP = 0.2


class Keeper:
    def __init__(self, server: Server, parent: int) -> None:
        self._server = server
        self._parent = parent
        self._leases: dict[str, Lease] = {}
        self._draining = False
        self._outage_logged_at = -math.inf
        # A parent that is blocked reads nothing, and a full pipe must hold up no beat.
        self._reports: SimpleQueue[m.Report] = SimpleQueue()
        _spawn(self._write_reports)
        _spawn(self._watch_parent)

    def obey(self, order: m.Order) -> None:
        match order:
            case m.Take():
                _spawn(lambda: self._take(order))
            case m.Drain():
                self._draining = True
            case m.Start():
                self.report(m.Started(order.token, self._leases[order.token].decide_start(asked=True)))
            case m.Progress() if lease := self._leases.get(order.token):
                lease.report(order.json)
            case m.Finish():
                _spawn(lambda: self._finish(order))

    def post(self, verb: str, body: str, limit: float) -> Any:
        return self._server.send(f"tasks/{verb}", body, limit)

    def report(self, report: m.Report) -> None:
        self._reports.put(report)

    def log_outage(self, error: CairnError) -> None:
        if time.monotonic() - self._outage_logged_at >= _OUTAGE_LOG_GAP:
            self._outage_logged_at = time.monotonic()
            self.report(m.Log(f"{error}; trying again"))

    def parent_is_frozen(self) -> bool:
        try:
            stat = Path(f"/proc/{self._parent}/stat").read_bytes()
        except OSError:  # only Linux can tell
            return False
        return stat.rpartition(b") ")[2].startswith(b"T")

    def _take(self, order: m.Take) -> None:
        asked = time.time()
        try:
            reply = self.post("take", dumps({"name": order.name, "max": order.max, "wait": _TAKE_WAIT}), _TAKE_LIMIT)
        except CairnError as error:
            if error.status in (400, 401, 403):
                self.report(m.Refused(order.name, str(error), error.status))
                return
            self.log_outage(error)
            time.sleep(random.uniform(0.25, 0.75))
            reply = {"items": []}
        items = [m.Item(*(item.get(field.name) for field in fields(m.Item))) for item in reply["items"]]
        leases = {item.token: Lease(self, item) for item in items}
        if self._draining:
            for thread in [_spawn(lease.give_back) for lease in leases.values()]:
                thread.join()
            self.report(m.Taken(order.name, []))
            return
        if time.time() - asked > _LATE_REPLY:
            leases = {token: lease for token, lease in leases.items() if lease.confirm()}
        self._leases.update(leases)
        items = [item for item in items if item.token in leases]
        self.report(m.Taken(order.name, items))  # before any beat can bring a stop
        for lease in leases.values():
            _spawn(lease.keep)

    def _finish(self, order: m.Finish) -> None:
        if order.ending is None:
            self._leases[order.token].await_end()
        else:
            self._leases[order.token].finish(order.ending)
        del self._leases[order.token]
        self.report(m.Finished(order.token))

    def _write_reports(self) -> None:
        try:
            while True:
                m.write(sys.stdout.buffer, self._reports.get())
        except BrokenPipeError:
            os._exit(0)

    def _watch_parent(self) -> None:
        # The end of our input is not enough: a process that the parent has forked holds the pipe open.
        while os.getppid() == self._parent:
            time.sleep(_PARENT_CHECK_GAP)
        os._exit(0)


def _spawn(work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except BaseException:
            # The parent notices our end. It would wait for ever on a thread that had died alone.
            traceback.print_exc()
            os._exit(1)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def main() -> None:
    # A service manager signals every process of the service, and beats must last while the parent drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = os.getppid()
    messages = m.read(sys.stdin.buffer)
    if server := next(messages, None):
        keeper = Keeper(server, parent)
        for order in messages:
            keeper.obey(order)
    os._exit(0)
