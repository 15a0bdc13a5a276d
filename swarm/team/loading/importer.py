"""Python's import system, adjusted so that teams in one process may each have a `tools.py` and a `helpers.py`.

A module beside a team file gets the name that Python would give it. If that name belongs to another file, it goes
into a private package for its folder, and the import statements of its neighbours are sent there.
"""

import builtins
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from swarm.support.files import is_file

PRIVATE = "swarm_team_"
_INSTALLED = ("site-packages", "dist-packages")

folders: set[Path] = set()
sources: WeakKeyDictionary[ModuleType, bytes] = WeakKeyDictionary()
_last_found: dict[Path, str] = {}


def add_folder(folder: Path, on_path: bool = True) -> None:
    if folder.name not in _INSTALLED:
        folders.add(folder)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    if on_path and str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a team's calendar.py does not replace Python's


def entry(folder: Path, name: str) -> Path | None:
    """The package or file in a folder that `import name` would take."""
    for path, proof in ((folder / name, folder / name / "__init__.py"), (folder / f"{name}.py",) * 2):
        if is_file(proof):
            return path
    is_folder = os.path.isdir(folder / name)  # noqa: PTH112 - Path.is_dir raises for a name that is too long
    return folder / name if is_folder and any(any((folder / name).glob(at)) for at in ("*.py", "*/*.py")) else None


def holds(folder: Path, name: str) -> bool:
    """Whether an import of `name` means the folder's module. Python's own and installed libraries come first."""
    if not name or name in sys.stdlib_module_names or name in ("swarm", "__main__"):
        return False
    if not (ours := entry(folder, name)):
        return False
    other = _place_of(name)
    if other is None or other.parent in folders:
        return True
    return other.parent.name not in _INSTALLED and (ours.is_file() or (ours / "__init__.py").is_file() or other == ours)


def name_in(folder: Path, dotted: str) -> str:
    """The name under which a folder's module is imported."""
    top = dotted.partition(".")[0]
    place = _place_of(top)
    return dotted if place and place == entry(folder, top) else f"{private_package(folder)}.{dotted}"


def private_name(folder: Path) -> str:
    return PRIVATE + hashlib.sha256(bytes(folder)).hexdigest()[:16]


def private_package(folder: Path) -> str:
    name = private_name(folder)
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    return name


def file_of(module: object) -> str:
    # Asking a lazy module for an attribute would load it.
    file = object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else ""
    return file if isinstance(file, str) else ""


def loaded_from(path: Path) -> ModuleType | None:
    """The module that a file is already loaded as, under any name. A running script does not count, as in Python."""
    for name in _names_to_try(path):
        file = file_of(module := sys.modules.get(name))
        if file.endswith(path.name) and name not in ("__main__", "__mp_main__") and Path(file).resolve() == path:
            _last_found[path] = name
            return module
    return None


def _names_to_try(path: Path) -> Iterator[str]:
    """The name that matched last time comes first, which avoids scanning thousands of modules for each tool."""
    if path in _last_found:
        yield _last_found[path]
    yield from sys.modules.copy()


def folder_of(name: str, file: str) -> Path:
    """The folder that a module was imported from, which for one in a package is the folder that holds the package."""
    depth = name.count(".") - name.startswith(PRIVATE) + file.endswith("__init__.py")
    return _above(os.path.dirname(file), depth)  # noqa: PTH120 - this runs for every module, and Path is slow


@cache
def _above(folder: str, depth: int) -> Path:
    return Path(os.path.normpath(Path(folder, *[".."] * depth))).resolve()


def _place_of(name: str) -> Path | None:
    """The file or package that a plain `import name` gives in this process."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    place = spec and next(iter(spec.submodule_search_locations or [spec.origin or ""]), None)
    return Path(place).parent.resolve() / Path(place).name if place else None


class _Finder:
    """Finds what Python's own finder does, and gives the files in teams' folders another loader."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return spec
        if folder_of(name, spec.origin) in folders and name.partition(".")[0] != "swarm":
            spec.loader = Loader(name, spec.origin)
        return spec


class Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Skip cached bytecode. Python validates it by size and whole seconds, which can miss a quick edit.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        path = Path(self.path).resolve()
        if module not in sources:  # A module that is already in `sources` is being reloaded.
            placed = sys.modules.get(self.name) is module
            vars(module).pop("__file__", None)  # so that the search does not find this one
            existing, module.__file__ = loaded_from(path), self.path
            if placed and existing:
                sys.modules[self.name] = existing  # An import returns whatever is left under its name.
                return
        sources[module] = path.read_bytes()
        vars(module)["__builtins__"] = _Builtins(Path(self.path).parent.resolve())
        super().exec_module(module)


class _Builtins(dict[str, Any]):
    """The built-in names for one module, with an `__import__` that prefers its neighbours, even inside a function."""

    def __init__(self, folder: Path) -> None:
        super().__init__(vars(builtins), __import__=self._import)
        self._folder = folder
        around = [at for at in (folder, *folder.parents) if at in folders]
        # Python does not look inside a package for an absolute import, so that is the last resort.
        self._around = sorted(around, key=lambda at: (at / "__init__.py").is_file())

    def __getitem__(self, name: str) -> Any:
        """Read the live builtins, so that later changes apply, such as a test patching `input`."""
        return self._import if name == "__import__" else vars(builtins)[name]

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top, full = name.partition(".")[0], name
        if level and not (globals or {}).get("__package__"):
            globals = {"__package__": private_package(self._folder)}
        elif not level and (folder := next((at for at in self._around if holds(at, top)), None)):
            full = name_in(folder, name)
        module = builtins.__import__(full, globals, locals, fromlist, level)
        return module if fromlist or full == name else sys.modules[full.removesuffix(name) + top]
