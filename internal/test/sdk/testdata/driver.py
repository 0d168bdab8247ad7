"""Lets the conformance cases use the Python SDK. driver.mjs does the same things under the same names."""

import asyncio
import ctypes
import logging
import os
import signal
import sys
import time
import urllib.request
from datetime import datetime

import cairn


def say(**value):
    sys.stdout.write(cairn.dumps(value) + "\n")
    sys.stdout.flush()


def produce():
    client = cairn.Client(retry_for=float(os.environ.get("RETRY_FOR", 30)))

    def enqueue(not_before=None, **args):
        return client.enqueue(**args, not_before=not_before and datetime.fromisoformat(not_before))

    def watch(**args):
        events = []
        for event in client.watch(**args):
            say(saw=event["kind"])
            events.append(event)
        return events

    for line in sys.stdin:
        request = cairn.loads(line)
        call = {"enqueue": enqueue, "watch": watch}.get(request["call"]) or getattr(client, request["call"])
        try:
            say(reply={"value": call(**request["args"])})
        except (cairn.CairnError, TimeoutError) as error:
            say(reply={"error": type(error).__name__, "message": str(error), **vars(error)})


def describe(_, task):
    return {name: getattr(task, name) for name in ("key", "job", "node", "attempt", "traceparent", "last_progress")}


def unusable(input, _):
    cycle = []
    cycle.append(cycle)
    values = {"nan": float("nan"), "set": {1}, "bytes": b"a", "keys": {1: 2}, "surrogate": "\ud800", "cycle": cycle}
    return {"nested": [values[input["what"]]]}


def crash(*_):
    raise KeyError("out of tea")


def fail(input, task):
    if task.attempt > 1:
        return describe(input, task)
    retry_after = input.get("retry_after_ms", 0) / 1000
    cause = cairn.TaskError(input["class"], "out of tea", outcome=input.get("outcome"), retry_after=retry_after)
    raise RuntimeError("wrapped") from cause


def hold(input, task):
    while not os.path.exists(input["gate"]):
        if task.signal.wait(0.01):
            say(stopped=task.job)
            while input.get("linger") and not os.path.exists(input["gate"]):
                time.sleep(0.01)
            task.raise_if_stopped()
    return describe(input, task)


async def hold_async(input, task):
    try:
        while not os.path.exists(input["gate"]):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        say(stopped=task.job)
        while input.get("linger") and not os.path.exists(input["gate"]):
            await asyncio.sleep(0.01)
        raise
    return describe(input, task)


def spin(_, task):
    task.signal.wait()
    say(stopped=task.job)
    task.raise_if_stopped()


def flood(input, task):
    reports = 0
    while reports % 10_000 or not os.path.exists(input["gate"]):
        reports += 1
        task.progress(reports)
    return reports


def block(input, _):
    time.sleep(input.get("after", 0))
    say(blocking=True)
    ctypes.PyDLL(None).sleep(input["seconds"])  # PyDLL keeps the GIL, as a slow regular expression does


ACTIONS = {
    "echo": lambda input, _: input.get("value"),
    "add": lambda input, _: input["value"] + 0.25,
    "text": lambda input, _: "x" * input["size"],
    "call": lambda input, _: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(input["url"]),
    **{action.__name__: action for action in (describe, unusable, crash, fail, hold, spin, flood, block)},
}


def fork(folder):
    """Leaves a process that holds the SDK's pipes open until the test has removed the folder."""
    if os.fork() == 0:
        os.closerange(0, 3)
        deadline = time.monotonic() + 120
        while os.path.exists(folder) and time.monotonic() < deadline:
            time.sleep(0.1)
        os._exit(0)


def begin(input, task):
    say(began=task.job)
    if task.last_progress is None:
        if input.get("fork"):
            fork(os.path.dirname(input["gate"]))
        for progress in input.get("progress", []):
            task.progress(progress)


def plain(input, task):
    begin(input, task)
    return ACTIONS[input["do"]](input, task)


async def coroutine(input, task):
    begin(input, task)
    return await hold_async(input, task) if input["do"] == "hold" else ACTIONS[input["do"]](input, task)


async def run_on_own_loop():
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, cairn.stop)
    await asyncio.to_thread(cairn.run, loop=loop)


def take(name, concurrency):
    logging.basicConfig(level=logging.INFO)
    cairn.handle(name, concurrency=int(concurrency))(coroutine if os.environ.get("ASYNC") else plain)
    if os.environ.get("OWN_SIGNALS"):
        asyncio.run(run_on_own_loop())
    else:
        cairn.run()
    say(drained=name)


{"produce": produce, "take": take}[sys.argv[1]](*sys.argv[2:])
