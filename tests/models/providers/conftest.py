import os
from contextlib import ExitStack

import pytest


@pytest.fixture
def serve(scratch, tmp_path):
    """Starts a stand-in, and points its provider's variables at it."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "DEEPSEEK_", "GEMINI_", "GOOGLE_", "GROQ_", "MISTRAL_", "OLLAMA_")):
            del os.environ[name]
    os.environ |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with ExitStack() as stack:

        def start(kind, *moves):
            service = stack.enter_context(kind())
            service.moves += moves
            os.environ.update(service.environment)
            return service

        yield start
