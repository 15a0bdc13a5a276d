"""From a reference in a team file to the Python object that it names."""

import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from swarm.support.errors import UsageError, nearest
from swarm.support.files import is_file, path_in
from swarm.team.loading.importer import file_of
from swarm.team.loading.modules import load_file, load_module


def resolve(reference: Any, folder: Path, where: str) -> Any:
    """Follow "built_in", "file.py:name" or "package.module:name". Anything but a string is already the object.

    The name may have dots, as in "shop.py:Shop.lookup".
    """
    if not isinstance(reference, str):
        return reference
    place, colon, name = reference.strip().rpartition(":")
    if not colon:
        return _built_in(name, where)
    path = path_in(folder, place)
    if place.endswith(".py") and not is_file(path):
        advice = nearest(place, [file.name for file in folder.glob("*.py")])
        raise UsageError(f'{where} names "{reference}", but there is no file {path}. {advice}')
    try:
        if place.endswith(".py"):
            path = path.resolve()
            module = _running_script(path, name) or load_file(path, folder.resolve())
        else:
            path = folder.resolve() / f"{place.replace('.', '/')}.py"
            module = _running_script(path, name) or load_module(place, folder.resolve())
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        at = f" at line {lines[-1]}" if lines else ""
        raise UsageError(f"{where}: importing {place} failed{at}: {type(error).__name__}: {error}") from error
    return _attribute(module, name, place, where)


def _built_in(name: str, where: str) -> Any:
    from swarm.tools.builtin import BUILT_IN

    if name not in BUILT_IN:
        raise UsageError(
            f'{where} names "{name}", which is not a built-in tool. {nearest(name, BUILT_IN)} '
            f'Your own code is named like "tools.py:{name}".'
        )
    return BUILT_IN[name]


def _running_script(path: Path, name: str) -> ModuleType | None:
    """The program itself, if it is that file and has got as far as defining the name."""
    main = sys.modules.get("__main__")
    is_it = file_of(main) and Path(file_of(main)).resolve() == path
    return main if is_it and hasattr(main, name.partition(".")[0]) else None


def _attribute(module: ModuleType, dotted: str, place: str, where: str) -> Any:
    found: Any = module
    for name in dotted.split("."):
        owner = found
        if not hasattr(owner, name):
            public = [key for key in dir(owner) if key[0] != "_" and key not in _modules_of(owner)]
            raise UsageError(f'{where} names "{name}", which is not in {place}. {nearest(name, public)}')
        found, place = getattr(owner, name), name
    if isinstance(owner, type) and _needs_instance(owner, name):
        raise UsageError(
            f'{where} names "{dotted}", a method that needs an instance. '
            f'Make one in the file, as in `mine = {owner.__name__}()`, and name "mine.{name}".'
        )
    return found


def _modules_of(owner: Any) -> set[str]:
    return {key for key, value in getattr(owner, "__dict__", {}).items() if isinstance(value, ModuleType)}


def _needs_instance(kind: type, name: str) -> bool:
    """Without this check, a model would be asked for `self`."""
    function = inspect.getattr_static(kind, name, None)
    return inspect.isfunction(function) and next(iter(inspect.signature(function).parameters), None) == "self"
