"""Where model files are kept, and how they get there."""

import errno
import os
from pathlib import Path

from platformdirs import user_cache_path

from swarm.errors import ModelError

# What a converted model's folder holds.
CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
GRAPH = "model.onnx"
WEIGHTS = "weights.bin"
TOKEN_VECTORS = "token-vectors.npy"


def cache_folder() -> Path:
    """The folder for everything that can be downloaded or computed again."""
    chosen = os.environ.get("SWARM_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("ringswarm", appauthor=False)


def download(repo: str, filename: str, folder: Path, revision: str | None = None) -> Path:
    """A file of a Hugging Face repository, fetched into `folder` unless it is there or in the hub's own cache."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from httpx2 import HTTPError
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if (folder / filename).is_file():
        return folder / filename
    try:
        if isinstance(held := try_to_load_from_cache(repo, filename, revision=revision), str):
            return Path(held)
        return Path(hf_hub_download(repo, filename, revision=revision, local_dir=folder))
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(f'Hugging Face has no {filename} in "{repo}". Check the name of the model.') from error
    except (OSError, HTTPError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise unwritable(folder, error) from error
        # The hub's client wraps most causes in an error about its own cache.
        cause = error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0][:160] or type(cause).__name__
        raise ModelError(
            f"Could not download {filename} of {repo} from Hugging Face ({reason}). Check the network "
            "and try again: it is needed only once. To use a hosted model, set OPENAI_API_KEY or OPENAI_BASE_URL."
        ) from error


def unwritable(folder: Path, error: OSError) -> ModelError:
    """The error for a full or read-only disk."""
    return ModelError(
        f"Could not write the model to {folder}: {error.strerror or error}. "
        "Make room there, or set SWARM_CACHE to another folder."
    )
