"""Extracts a document's text a page at a time. After a crash it goes on from the last page that it reported."""

import hashlib
import time
from pathlib import Path

import cairn

# Takers on several machines would share this folder, or use a bucket.
STORE = Path("pages")


def recognise(scan: str) -> str:
    time.sleep(1)  # stands in for OCR; beats go on meanwhile
    return " ".join(scan.split())


@cairn.handle("docs-extract", concurrency=2)
def extract(input: dict[str, str], task: cairn.Task) -> dict[str, list[str]]:
    try:
        scans = Path(input["path"]).read_text("utf-8").split("\n---\n")
    except FileNotFoundError as error:
        raise cairn.TaskError("invalid", "there is no such document") from error

    folder = STORE / hashlib.sha256(task.key.encode()).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{i + 1}.txt" for i in range(len(scans))]
    done = task.last_progress["page"] if task.last_progress else 0
    for i in range(done, len(scans)):
        task.raise_if_stopped()
        print(f"reading page {i + 1}", flush=True)
        files[i].write_text(recognise(scans[i]), "utf-8")
        task.progress({"page": i + 1, "of": len(scans)})  # only once the page is stored
    return {"pages": [file.read_text("utf-8") for file in files]}


if __name__ == "__main__":
    cairn.run()
