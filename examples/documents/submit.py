"""Enqueues a document, and prints the tasks' progress and the job's outcome."""

import sys
from pathlib import Path

import cairn

client = cairn.Client()
id = client.enqueue("document", {"path": str(Path(sys.argv[1]).resolve())})
for event in client.watch(id):
    if event["kind"] in ("progress", "task_lost"):
        print(event["node"], event.get("data", event["kind"]), flush=True)

job = client.wait(id)
if job["status"] != "succeeded":
    sys.exit(f"{job['status']}: {job['failure']}")
print(cairn.dumps(job["output"]))
