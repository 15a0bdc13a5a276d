"""What `knowledge` may name: a folder, a user's own retriever, or a list of them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swarm.support.errors import UsageError, nearest
from swarm.support.files import path_in
from swarm.team.hooks import Function, function_at
from swarm.team.loading.references import resolve
from swarm.tools.tool import Thread

Source = Path | Function


def sources_in(given: Any, folder: Path, where: str) -> tuple[Source, ...]:
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(_source(one, folder, where) for one in listed)


def _source(given: Any, folder: Path, where: str) -> Source:
    if isinstance(given, str | os.PathLike) and ".py:" not in os.fspath(given):
        if not os.fspath(given).strip() or not (path := path_in(folder, os.fspath(given))).exists():
            advice = nearest(os.fspath(given), [one.name for one in folder.iterdir() if one.is_dir()])
            raise UsageError(f'{where} names "{given}", but there is no such folder in {folder}. {advice}')
        return path.resolve()
    if isinstance(given, Mapping) and set(given) == {"function"}:
        given = given["function"]
    retriever = resolve(given, folder, where)
    if hasattr(retriever, "ainvoke"):

        async def retrieve(query: str, thread: Thread) -> Any:
            return await retriever.ainvoke(query)

        return retrieve
    if not callable(retriever):
        raise UsageError(f"{where} should be a folder, a function or a LangChain retriever, not {given!r:.80}.")
    return function_at(retriever, folder, where, "query", "thread")
