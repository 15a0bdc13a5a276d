"""A recording: one JSON file with a tape for each run of each case, and without secrets."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PrivateAttr, ValidationError

from swarm.comparison.cases.schema import Case
from swarm.comparison.replay.changes import HIDDEN
from swarm.comparison.replay.tape import Exchange, Player, Recorder, Tape, without_checkpoint
from swarm.storage.store import new_thread_id
from swarm.support.errors import UsageError
from swarm.support.files import read_text, write_whole
from swarm.support.secrets.credentials import credentials_in
from swarm.support.text import clean

MAX_BYTES = 1_000_000_000
SHORTEST_SECRET = 8
_MARK = "ringswarm_recording"
_DEEPEST_QUOTING = 4


class Variant(BaseModel):
    """`name` is its routing, as `--routing` takes it."""

    name: str
    model: str
    embedded: bool
    models: dict[str, list[dict[str, Any]]]


class Run(BaseModel):
    """`messages` is a digest, by which a case is found again after its id has changed."""

    variant: str
    case: str
    repeat: int
    messages: str
    thread_id: str
    day: datetime
    exchanges: list[Exchange]


class Recording(BaseModel):
    """A request repeats most of the one before, so each text is stored once, in `texts`, and requests hold its key."""

    ringswarm_recording: Literal[1] = 1
    route_only: bool = False
    repeat: int = 1
    judge_model: str | None = None
    variants: dict[str, Variant] = {}
    servers: dict[str, dict[str, Any]] = {}
    runs: list[Run] = []
    texts: dict[str, str] = {}
    _found: dict[tuple[Any, ...], Run] = PrivateAttr(default_factory=dict)
    _tapes: dict[tuple[str, str, int], tuple[Case, Tape]] = PrivateAttr(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Recording":
        text = read_text(path, MAX_BYTES)
        try:
            recording = cls.model_validate_json(text)
            if _MARK not in recording.model_fields_set or not recording.variants:
                raise KeyError(_MARK)
            for run in recording.runs:
                for exchange in run.exchanges:
                    exchange.request = [recording.texts[key] for key in exchange.request]
                for key in _keys(run.case, run.messages):
                    recording._found.setdefault((run.variant, run.repeat, *key), run)
        except (ValidationError, KeyError):
            raise UsageError(f"{path} is not a recording that this version can read. Make one with --record.") from None
        return recording

    def recorder(self, variant: str, case: Case, repeat: int, settings: dict[str, list[str]]) -> Tape:
        tape = Recorder(new_thread_id(), settings)
        self._tapes[variant, str(case.id), repeat] = case, tape
        return tape

    def player(self, variant: str, case: Case, repeat: int, settings: dict[str, list[str]]) -> Tape:
        found = (self._found.get((variant, repeat, *key)) for key in _keys(str(case.id), _messages(case)))
        if run := next(filter(None, found), None):
            return Player(run.thread_id, run.day, run.exchanges, settings)
        tape = Player(new_thread_id(), datetime.now(), [], settings)
        tape.change = "The case is not in the recording."
        return tape

    def write(self, path: Path, secrets: set[str], names: set[str]) -> None:
        """Write the file without `secrets`, or the value of any variable whose name marks it as a secret.

        `names` are the team's agents, tools and keys. A replay needs them, so they stay even if a secret matches.
        """
        offers = (offer for variants in self.servers.values() for offer in variants.values())
        names = {*names, *self.servers, *(tool[0] for offer in offers for tool in offer["tools"])}
        long_enough = [one for one in secrets | secrets_in(os.environ) if len(one) >= SHORTEST_SECRET]
        hide, texts, runs = written_forms(long_enough), dict[str, str](), []
        for (variant, name, repeat), (case, tape) in sorted(self._tapes.items(), key=lambda item: item[0]):
            exchanges = [asdict(exchange) for exchange in tape.exchanges]
            for exchange in exchanges:
                # Names may be hidden in a request, because a replay matches [hidden] with any word.
                exchange["request"] = hidden(exchange["request"], hide)
                exchange["outcome"] = hidden(exchange["outcome"], hide, names)
                texts |= (parts := {part: _digest(part) for part in exchange["request"]})
                exchange["request"] = [parts[part] for part in exchange["request"]]
                if "entries" in (outcome := exchange["outcome"]):
                    outcome["entries"] = [without_checkpoint(entry) for entry in outcome["entries"]]
            about = {"variant": variant, "case": hidden(name, hide), "repeat": repeat, "messages": _messages(case)}
            runs.append(about | {"thread_id": tape.thread_id, "day": tape.day.isoformat(), "exchanges": exchanges})
        data = self.model_dump() | {"runs": runs, "texts": {key: text for text, key in texts.items()}}
        data["servers"] = hidden(self.servers, hide, names)
        write_whole(path, json.dumps(clean(data), ensure_ascii=False, indent=1) + "\n")


def is_recording(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _MARK.encode() in file.read(100)
    except OSError:
        return False


def _keys(case: str, messages: str) -> list[tuple[str | None, str | None]]:
    return [(case, messages), (None, messages), (case, None)]


def _messages(case: Case) -> str:
    return _digest(json.dumps([[said.content for said in case.history], [message for message, _ in case.judged]]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def secrets_in(variables: Mapping[str, str]) -> set[str]:
    return {credential.value for name, value in variables.items() for credential in credentials_in(name, value)}


def written_forms(secrets: Collection[str]) -> list[str]:
    """Each secret with its JSON-escaped forms, longest first. Escapes nest, since arguments may contain JSON."""
    forms = set(secrets)
    for _ in range(_DEEPEST_QUOTING):
        forms |= {json.dumps(form, ensure_ascii=only)[1:-1] for form in forms for only in (True, False)}
    return sorted(forms, key=len, reverse=True)


def hidden(value: Any, secrets: list[str], names: Collection[str] = ()) -> Any:
    """JSON data with the secrets replaced. `names` are kept where they are a whole string or in quotes."""
    if isinstance(value, dict):
        return {hidden(key, secrets, names): hidden(item, secrets, names) for key, item in value.items()}
    if not isinstance(value, str):
        return [hidden(item, secrets, names) for item in value] if isinstance(value, list) else value
    for secret in (secret for secret in secrets if secret in value):
        value = '"'.join(_without(secret, value, names))
    return value


def _without(secret: str, text: str, names: Collection[str]) -> Iterator[str]:
    for piece in [text] if '"' in secret else text.split('"'):
        yield piece if piece in names else piece.replace(secret, HIDDEN)
