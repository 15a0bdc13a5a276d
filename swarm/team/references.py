"""From a reference in a team file to the Python object that it names."""

import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from swarm.errors import UsageError, nearest

_PREFIX = "swarm_team_"


def resolve(reference: Any, folder: Path, where: str) -> Any:
    """Follow "built_in", "file.py:name" or "package.module:name". Anything but a string is already the object."""
    if not isinstance(reference, str):
        return reference
    place, colon, name = reference.strip().rpartition(":")
    if not colon:
        from swarm.tools import BUILT_IN

        if name not in BUILT_IN:
            raise UsageError(
                f'{where} names "{name}", which is not a built-in tool. {nearest(name, BUILT_IN)} '
                f'Your own code is named like "tools.py:{name}".'
            )
        return BUILT_IN[name]
    path = folder / os.path.expanduser(place)  # noqa: PTH111 - Path's own raises for an unknown user
    if place.endswith(".py") and not os.path.isfile(path):  # noqa: PTH113 - and this for a name that is too long
        advice = nearest(place, [file.name for file in folder.glob("*.py")])
        raise UsageError(f'{where} names "{reference}", but there is no file {path}. {advice}')
    try:
        module = _load_file(path.resolve()) if place.endswith(".py") else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        at = f" at line {lines[-1]}" if lines else ""
        raise UsageError(f"{where}: importing {place} failed{at}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        public = [key for key, value in vars(module).items() if key[0] != "_" and not isinstance(value, ModuleType)]
        raise UsageError(f'{where} names "{name}", which is not in {place}. {nearest(name, public)}')
    return getattr(module, name)


@contextmanager
def fresh_imports(folder: Path) -> Iterator[None]:
    """Have teams' Python files, and the modules beside them or in `folder`, run again. An error undoes that."""
    modules = {name: module for name, module in sys.modules.copy().items() if isinstance(module, ModuleType)}
    files = {name: Path(file) for name, module in modules.items() if (file := vars(module).get("__file__"))}
    folders = {folder, *(file.parent for name, file in files.items() if name.startswith(_PREFIX))}

    def is_stale(name: str) -> bool:
        # Going by the name leaves out the libraries of a virtual environment that lies in the team's folder.
        top = name.partition(".")[0]
        beside = any(files[name] == at / f"{top}.py" or files[name].is_relative_to(at / top) for at in folders)
        return name.startswith(_PREFIX) or (beside and top not in ("swarm", "__main__"))

    stale = {name: sys.modules.pop(name) for name in files if is_stale(name)}
    for module in stale.values():
        # Bytecode is checked by size and whole seconds, which can miss a quick edit.
        if bytecode := vars(module).get("__cached__"):
            with suppress(OSError):
                Path(bytecode).unlink()
    importlib.invalidate_caches()
    try:
        yield
    except BaseException:
        sys.modules.update(stale)
        raise


def _load_file(path: Path) -> ModuleType:
    # Many teams have a tools.py, and a file that was edited is loaded afresh.
    source = path.read_bytes()
    name = f"{_PREFIX}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
