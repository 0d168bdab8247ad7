"""The taker's end of its keeper."""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import _messages as m
from ._api import Server

_START = f"import sys; sys.path.append(sys.argv[1]); from {Path(__file__).parent.name}._keeper import main; main()"


class Child:
    """Starts a keeper. Another thread calls `hear` with each report, and with None once the keeper has ended."""

    def __init__(self, server: Server, hear: Callable[[m.Report | None], None]) -> None:
        # -I and -S keep the program's own modules and hooks out of it, and the session keeps the terminal's signals.
        command = [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parent.parent)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout
        self._writing = threading.Lock()
        self.send(server)  # not as an argument, which ps would show
        threading.Thread(target=self._listen, args=[hear], name="cairn keeper", daemon=True).start()

    def send(self, message: m.Order | Server) -> None:
        """The keeper has the message when this returns, so the caller may then hold the GIL."""
        with self._writing, suppress(OSError, ValueError):  # the listener tells of a keeper that has ended
            m.write(self._orders, message)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with self._writing, suppress(OSError):
            self._orders.close()

    def _listen(self, hear: Callable[[m.Report | None], None]) -> None:
        try:
            with self._reports:
                for report in m.read(self._reports):
                    hear(report)
        finally:
            hear(None)
