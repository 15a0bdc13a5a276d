"""The first use: download the checkpoint, convert it, and keep only the result."""

import os
import shutil
import sys
from pathlib import Path

from swarm.errors import ModelError
from swarm.models.local.files import CONFIG, GRAPH, TOKENIZER, cache_folder, download, unwritable
from swarm.models.local.libraries import require_libraries

REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
CHECKPOINT = "model.safetensors"
DOWNLOAD_GB = 3.5
KEPT_GB = 1.4
# Raise this when convert.py's output changes.
FORMAT = 1


def model_folder() -> Path:
    """Where the converted model is. The folder gets this name only once it is complete."""
    return cache_folder() / f"{REPO.replace('/', '--')}-int4-v{FORMAT}"


def ready() -> bool:
    """Whether the model can run without the network."""
    return (model_folder() / GRAPH).is_file()


def prepare() -> None:
    """Download and convert the model unless that is done, with progress on standard error."""
    if ready():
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
            if not ready():
                _install(model_folder())
        finally:
            lock.release()
    except OSError as error:
        raise unwritable(cache, error) from error


def _install(folder: Path) -> None:
    from swarm.models.local.embedding import fetch

    downloads, draft = folder.with_name(f"{folder.name}.download"), folder.with_name(f"{folder.name}.draft")
    # A killed process leaves these behind, and neither can be carried on with.
    shutil.rmtree(draft, ignore_errors=True)
    for partial in downloads.rglob("*.incomplete"):
        partial.unlink()
    _announce(downloads / CHECKPOINT)
    small = [download(REPO, name, downloads, REVISION) for name in (CONFIG, TOKENIZER)]
    fetch()
    checkpoint = download(REPO, CHECKPOINT, downloads, REVISION)
    draft.mkdir()
    try:
        for path in small:
            shutil.copyfile(path, draft / path.name)
        _convert(checkpoint, draft)
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    except (ValueError, KeyError) as error:
        shutil.rmtree(downloads, ignore_errors=True)
        raise ModelError(f"The download of {REPO} was damaged ({error}). Try again.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(downloads, ignore_errors=True)


def _announce(checkpoint: Path) -> None:
    cache = cache_folder()
    needed = KEPT_GB + (0 if checkpoint.is_file() else DOWNLOAD_GB)
    if (free := shutil.disk_usage(cache).free / 1e9) < needed:
        raise ModelError(
            f"Setting up the embedded model takes {needed:.1f} GB in {cache}, which has {free:.1f} GB free. "
            "Make room there, or set SWARM_CACHE to another folder."
        )
    if not checkpoint.is_file():
        print(
            f"Downloading the embedded model, {REPO}: {DOWNLOAD_GB} GB, once. "
            f"{KEPT_GB} GB is kept in {cache}. Ctrl-C is safe.",
            file=sys.stderr,
        )


def _convert(checkpoint: Path, draft: Path) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from swarm.models.local.convert import convert

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("Converting to 4 bits")
        convert(checkpoint, draft, lambda done, total: progress.update(bar, completed=done, total=total))
