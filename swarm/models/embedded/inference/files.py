"""Where model files are kept, and how they get there."""

import errno
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from swarm.models.embedded.inference.weights import ALL
from swarm.support.errors import ModelError
from swarm.support.network import client_options, connection_advice

# What a converted model's folder holds.
CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
GRAPH = "model.onnx"
WEIGHTS = "weights.bin"
TOKEN_VECTORS = "token-vectors.npy"

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


def cache_folder() -> Path:
    """The folder for everything that can be downloaded or computed again."""
    chosen = os.environ.get("SWARM_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("ringswarm", appauthor=False)


def download(repo: str, filename: str, folder: Path, revision: str | None = None) -> Path:
    """A file of a Hugging Face repository, fetched into `folder` unless it is there or in the hub's own cache."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from httpx2 import HTTPError
    from huggingface_hub import errors, try_to_load_from_cache
    from socksio import SOCKSError

    if (folder / filename).is_file():
        return folder / filename
    try:
        if isinstance(held := try_to_load_from_cache(repo, filename, revision=revision), str):
            return Path(held)
        _configure_hub()
        return _fetch(repo, filename, folder, revision)
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError) as error:
        advice = " If it is private or gated, set HF_TOKEN to a valid token." if _unauthorized(error) else ""
        raise ModelError(f'Hugging Face has no {filename} in "{repo}". Check the name of the model.{advice}') from error
    except (OSError, HTTPError, SOCKSError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            raise unwritable(folder, error) from error
        # The hub's client wraps most causes in an error about its own cache.
        cause = error.__cause__ or error
        reason = str(cause).strip().partition("\n")[0][:160] or type(cause).__name__
        advice = "Set HF_TOKEN to a valid token." if _unauthorized(error) else connection_advice(error)
        raise ModelError(
            f"Could not download {filename} of {repo} from Hugging Face ({reason}). "
            f"{advice or 'Check the network and try again: it is needed only once.'}"
            + " To use a hosted model, set OPENAI_API_KEY or OPENAI_BASE_URL."
            * any(one.repo == repo for one in ALL)
        ) from error


@cache
def _configure_hub() -> None:
    """Give the hub's client the trust store that models and tools use."""
    from httpx2 import Client
    from huggingface_hub import get_session, set_client_factory

    options = client_options()
    hooks = get_session().event_hooks
    set_client_factory(lambda: Client(event_hooks=hooks, follow_redirects=True, timeout=None, **options))


def _fetch(repo: str, filename: str, folder: Path, revision: str | None, anonymous: bool = False) -> Path:
    from huggingface_hub import constants, errors, get_token, hf_hub_download

    try:
        token = False if anonymous else None
        return Path(hf_hub_download(repo, filename, revision=revision, local_dir=folder, token=token))
    except Exception as error:  # Xet's errors share no base class
        # The hub refuses a stale token even for a public repository, which needs none.
        if not anonymous and _unauthorized(error) and get_token():
            return _fetch(repo, filename, folder, revision, anonymous=True)
        before_transfer = isinstance(error, errors.EntryNotFoundError | errors.RepositoryNotFoundError)
        if before_transfer or constants.HF_HUB_DISABLE_XET or getattr(error, "errno", None) in _DISK_FAULTS:
            raise
    # Xet transfers use other hosts and their own HTTP client, so they can fail where a plain download works.
    constants.HF_HUB_DISABLE_XET = True
    return _fetch(repo, filename, folder, revision, anonymous)


def _unauthorized(error: BaseException) -> bool:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return any(response is not None and response.status_code == 401 for response in responses)


def not_found(error: BaseException | None) -> bool:
    """Whether a 404 caused the error. The hub's client misses a mirror's 404, which lacks its error header."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status == 404 or not_found(error.__cause__))


def unwritable(folder: Path, error: OSError) -> ModelError:
    """The error for a full or read-only disk."""
    return ModelError(
        f"Could not write the model to {folder}: {error.strerror or error}. "
        "Make room there, or set SWARM_CACHE to another folder."
    )
