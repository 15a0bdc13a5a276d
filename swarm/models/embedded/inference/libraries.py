"""The compiled libraries that local models need, and that some machines cannot have."""

import os
import platform
from importlib import import_module
from pathlib import Path
from typing import Any

from swarm.support.errors import ModelError
from swarm.support.install import install_command


def load_library(name: str) -> Any:
    """The imported module, or a ModelError that says why there is none."""
    # onnxruntime's telemetry is on by default, and the switch is read at import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return import_module(name)
    except Exception as error:  # a compiled module that does not suit the machine fails in many ways
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            machine = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
            raise ModelError(
                f"{name} is not installed, and may have no build for {machine}. To try, run `{install_command(name)}`."
            ) from error
        reason = " ".join(str(error).split()).rstrip(".")[:300]
        raise ModelError(f"{name} is installed but does not load: {reason}.") from error


def require_libraries(*more: str) -> None:
    """Raise unless the libraries that run the embedded model can be loaded, and these as well."""
    try:
        for name in ("onnxruntime", "llguidance", "tokenizers", *more):
            load_library(name)
    except ModelError as error:
        raise ModelError(
            f"The embedded model cannot run here: {error} "
            "Hosted models do not need it: set OPENAI_API_KEY, or OPENAI_BASE_URL and SWARM_MODEL."
        ) from error


def open_session(path: Path, threads: int = 0) -> Any:
    """An inference session on the CPU. With `threads` at 0 it takes one for each core."""
    onnxruntime = load_library("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    # A spinning thread takes the core from the one that it waits for whenever anything else is running.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"Could not load {path}: {error}. If it was downloaded, delete its folder.") from error
