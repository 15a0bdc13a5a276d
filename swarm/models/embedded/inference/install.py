"""The first use: download the checkpoint, convert it, and keep only the result."""

import os
import shutil
import sys
from pathlib import Path

from swarm.models.embedded.inference.files import CONFIG, GRAPH, TOKENIZER, cache_folder, download, unwritable
from swarm.models.embedded.inference.libraries import require_libraries
from swarm.models.embedded.inference.weights import ALL, DEFAULT, Weights
from swarm.support.errors import ModelError, UsageError
from swarm.support.files import is_file

LOCAL = "local"
NAMES = {f"{LOCAL}:{weights.key}": weights for weights in ALL}
# Raise this when convert.py's output changes.
FORMAT = 1


def weights_for(name: str) -> Weights:
    if name == LOCAL:
        return DEFAULT
    if name.lower() not in NAMES:
        raise UsageError(f'"{name}" is not an embedded model. The valid names are {", ".join([LOCAL, *NAMES])}.')
    return NAMES[name.lower()]


def model_folder(weights: Weights) -> Path:
    """Where the converted model is. The folder gets this name only once it is complete."""
    return cache_folder() / f"{weights.repo.replace('/', '--')}-int4-v{FORMAT}"


def ready(weights: Weights = DEFAULT) -> bool:
    """Whether the model can run without the network."""
    return is_file(model_folder(weights) / GRAPH)


def prepare(weights: Weights = DEFAULT) -> None:
    """Download and convert the model unless that is done, with progress on standard error."""
    if ready(weights):
        return
    from filelock import FileLock, Timeout

    require_libraries("onnx")
    cache = cache_folder()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(cache / "install.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print("Another process is setting up the embedded model. Waiting for it.", file=sys.stderr)
            lock.acquire()
        try:
            if not ready(weights):
                _install(weights)
        finally:
            lock.release()
    except OSError as error:
        raise unwritable(cache, error) from error


def _install(weights: Weights) -> None:
    from swarm.models.embedded.inference.embedding import fetch

    folder = model_folder(weights)
    downloads, draft = folder.with_name(f"{folder.name}.download"), folder.with_name(f"{folder.name}.draft")
    # A killed process leaves these behind, and neither can be resumed.
    shutil.rmtree(draft, ignore_errors=True)
    for partial in downloads.rglob("*.incomplete"):
        partial.unlink()
    _announce(weights, downloads)
    small = [download(weights.repo, name, downloads, weights.revision) for name in (CONFIG, TOKENIZER)]
    fetch()
    shards = [download(weights.repo, name, downloads, weights.revision) for name in weights.shards]
    draft.mkdir()
    try:
        for path in small:
            shutil.copyfile(path, draft / path.name)
        _convert(shards, draft)
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    except (ValueError, KeyError) as error:
        shutil.rmtree(downloads, ignore_errors=True)
        raise ModelError(f"The download of {weights.repo} was damaged ({error}). Try again.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(downloads, ignore_errors=True)


def _announce(weights: Weights, downloads: Path) -> None:
    cache = cache_folder()
    held = [downloads / name for name in weights.shards if (downloads / name).is_file()]
    complete = len(held) == len(weights.shards)
    missing_gb = 0 if complete else weights.download_gb - sum(path.stat().st_size for path in held) / 1e9
    needed = weights.kept_gb + missing_gb
    if (free := shutil.disk_usage(cache).free / 1e9) < needed:
        raise ModelError(
            f"Setting up the embedded model takes {needed:.1f} GB in {cache}, which has {free:.1f} GB free. "
            "Make room there, or set SWARM_CACHE to another folder."
        )
    if not complete:
        print(
            f"Downloading the embedded model, {weights.repo}: {weights.download_gb} GB, once. "
            f"{weights.kept_gb} GB is kept in {cache}. Ctrl-C is safe.",
            file=sys.stderr,
        )


def _convert(shards: list[Path], draft: Path) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from swarm.models.embedded.inference.convert import convert

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("Converting to 4 bits")
        convert(shards, draft, lambda done, total: progress.update(bar, completed=done, total=total))
