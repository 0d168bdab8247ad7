"""Enqueue Cairn jobs and run their tasks, over the HTTP API."""

from ._api import CairnError
from ._client import Client
from ._failure import ErrorClass, TaskError
from ._job import Event, Failure, Job, Question, Status
from ._json import dumps, loads
from ._taker import Taker
from ._task import Task

__all__ = [
    "CairnError",
    "Client",
    "ErrorClass",
    "Event",
    "Failure",
    "Job",
    "Question",
    "Status",
    "Taker",
    "Task",
    "TaskError",
    "dumps",
    "handle",
    "loads",
    "run",
    "stop",
]

# For the usual program, which has one taker and takes its settings from the environment.
_default = Taker()
handle = _default.handle
run = _default.run
stop = _default.stop
