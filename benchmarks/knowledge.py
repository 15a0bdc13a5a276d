"""What a lookup adds to a turn in a folder of generated pages, beside `os.walk` with a `stat` of each file.

python benchmarks/knowledge.py [--pages 10000] [--folder KEEP_THEM_HERE]

It uses the default encoder. With --folder, a second run finds the pages and their index already made.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from swarm import Agent, Runtime, Team
from swarm.knowledge.files import files_in
from swarm.knowledge.folder import Folder, folder_at
from swarm.models.embedded.inference.embedding import embedder
from swarm.testing import ScriptedModel

THINGS = [
    "kettle",
    "lamp",
    "rug",
    "chair",
    "desk",
    "phone",
    "tablet",
    "camera",
    "bicycle",
    "tent",
    "oven",
    "printer",
    "watch",
    "mirror",
    "sofa",
    "drill",
]
DEEDS = ["return", "repair", "clean", "register", "insure", "ship", "rent", "recycle", "replace", "store"]
LOOKUPS = 100


def write_pages(root: Path, count: int) -> list[str]:
    """Gives a question for each page."""
    dice, questions = random.Random(0), []
    for number in range(count):
        deed, thing = dice.choice(DEEDS), f"{dice.choice(THINGS)} {number}"
        text = f"# {deed.title()} {thing}\n\nYou can {deed} it within {dice.randint(2, 90)} days.\n"
        if not (path := root / f"part-{number // 200}" / f"page-{number}.md").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        questions.append(f"Within how many days can I {deed} my {thing}?")
    return dice.sample(questions, min(LOOKUPS, count))


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds on the clock, and of the processor."""
    clock, processor = time.perf_counter(), time.process_time()
    work()
    return (time.perf_counter() - clock) * 1000, (time.process_time() - processor) * 1000


def walk(root: Path) -> None:
    for parent, _, names in os.walk(root):
        for name in names:
            Path(parent, name).stat()


def measure(root: Path, count: int) -> None:
    questions, opened = write_pages(root, count), []
    embedder()
    print(f"First start: {timed(partial(folder_at(root, None).refresh, lambda *_: None))[1] / 1000:.1f} s of processor")
    sys.addaudithook(lambda event, given: event == "open" and str(given[0]).endswith(".md") and opened.append(given))
    again = timed(partial(Folder(root, None).refresh, lambda *_: None))[1] / 1000
    print(f"A start with nothing changed: {again:.1f} s of processor, and {len(opened)} files opened")
    listing = statistics.median(timed(partial(files_in, root))[1] for _ in range(20))
    print(f"Checking each file, where the folder cannot be watched: {listing:.1f} ms of processor")
    model = ScriptedModel(desk=lambda request: "Noted.")
    times: dict[str, list[tuple[float, float]]] = {"with knowledge": [], "without": [], "os.walk and stat": []}
    with (
        Runtime(Team([Agent("desk", knowledge=root)]), model=model, db=":memory:") as knowing,
        Runtime(Team([Agent("desk")]), model=model, db=":memory:") as plain,
    ):
        for question in questions:
            times["with knowledge"].append(timed(partial(knowing.chat().send, question)))
            assert f"page-{question.split()[-1][:-1]}.md" in model.requests[-1].text, question
            times["without"].append(timed(partial(plain.chat().send, question)))
            times["os.walk and stat"].append(timed(partial(walk, root)))
    medians = {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in times.items()}
    medians["a lookup adds"] = [a - b for a, b in zip(medians["with knowledge"], medians["without"], strict=True)]
    for name, (clock, processor) in medians.items():
        print(f"{name:>18}: {clock:6.1f} ms on the clock, {processor:6.1f} ms of processor")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure((options.folder or Path(scratch)).resolve(), options.pages)
