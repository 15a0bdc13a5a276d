"""The one place where onnxruntime is set up."""

from pathlib import Path
from typing import Any

from swarm.models.embedded.inference.libraries import load_library
from swarm.support.errors import ModelError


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
