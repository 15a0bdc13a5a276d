"""Loading the Python modules that a team names: one copy of each, and afresh after an edit."""

import importlib
import importlib.util
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import ModuleType

from swarm.team.loading import importer
from swarm.team.loading.team_file import bundled


def load_file(path: Path, folder: Path) -> ModuleType:
    """The module in a file. Both paths are resolved, and `folder` is the team's."""
    root, parts = _position(path, folder)
    # A bundled team must not take the name "tools" from the user's program.
    on_path = not any(path.parent == file.parent for file in bundled().values())
    for at in (root, path.parent):
        importer.add_folder(at, on_path)
    with _refreshed({root, path.parent}, importer.loaded_from(path)):
        if module := importer.loaded_from(path):
            return module
        importlib.invalidate_caches()
        if parts:
            return importlib.import_module(importer.name_in(root, ".".join(parts)))
        return _load_unimportable(path)


def load_module(name: str, folder: Path) -> ModuleType:
    """The module with a dotted name: beside the team file, in the package around it, or else wherever Python looks."""
    for root in (folder, _above_packages(folder)):
        if importer.holds(root, name.partition(".")[0]):
            importer.add_folder(root)
            with _refreshed({root}):
                if importer.name_in(root, name) not in sys.modules:
                    importlib.invalidate_caches()
                return importlib.import_module(importer.name_in(root, name))
    return importlib.import_module(name)


@contextmanager
def fresh_imports(folder: Path) -> Iterator[None]:
    """Make teams' modules, and those in `folder`, load afresh. If the block fails, the old ones are restored."""
    with _forgotten([*_modules_in({folder.resolve(), *importer.folders}), *importer.sources]):
        yield


def _position(path: Path, folder: Path) -> tuple[Path, tuple[str, ...]]:
    """The folder to import a file from, and the parts of its dotted name. No parts mean that it has no such name."""
    for start in (folder, path.parent):
        root = _above_packages(start)
        if path.is_relative_to(root):
            target = path.parent if path.name == "__init__.py" else path
            parts = (*target.relative_to(root).parts[:-1], target.name.removesuffix(".py"))
            place: Path | None = root
            for part in parts:
                place = importer.entry(place, part) if place and part and "." not in part else None
            if place == target:
                return root, parts
    return path.parent, ()


def _above_packages(folder: Path) -> Path:
    while folder.name.isidentifier() and (folder / "__init__.py").is_file():
        folder = folder.parent
    return folder


def _load_unimportable(path: Path) -> ModuleType:
    """A file such as tools.v2.py, or a tools.py that a package of the same name hides."""
    name = f"{importer.private_package(path.parent)}.{path.name.replace('.', '-')}"
    loader = importer.Loader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader, submodule_search_locations=None)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextmanager
def _refreshed(folders: set[Path], named: ModuleType | None = None) -> Iterator[None]:
    """If any module in the folders was edited, reload them all, because the others may have imported from it."""
    modules = [*_modules_in(folders & importer.folders), *([named] if named else [])]
    edited = [module for module in modules if _was_edited(module)]
    with _forgotten(modules) if edited else nullcontext():
        yield


def _was_edited(module: ModuleType) -> bool:
    try:
        source = Path(importer.file_of(module)).read_bytes()
    except OSError:
        return True
    # A module that the user's program imported has no recorded source yet, so record it now.
    return importer.sources.setdefault(module, source) != source


def _modules_in(folders: set[Path]) -> Iterator[ModuleType]:
    # Match by module name, not by path, to leave out a virtual environment inside the team's folder.
    tops = {path.name.removesuffix(".py") for folder in folders for path in _listing(folder)} - {"swarm", "__main__"}
    private, modules = tuple(map(importer.private_name, folders)), sys.modules.copy()
    for name in [name for name in modules if name.partition(".")[0] in tops or name.startswith(private)]:
        file = importer.file_of(modules[name])
        if file.endswith(".py") and importer.folder_of(name, file) in folders:
            yield modules[name]


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


@contextmanager
def _forgotten(modules: Collection[ModuleType]) -> Iterator[None]:
    """Take modules out of `sys.modules`, under all their names, and put them back if the block fails."""
    identities = set(map(id, modules))
    stale = {name: module for name, module in sys.modules.copy().items() if id(module) in identities}
    for name, module in stale.items():
        sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        if parent not in stale and parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)  # `from package import child` would still find it
        if bytecode := vars(module).get("__cached__"):
            with suppress(OSError):
                Path(bytecode).unlink()
    if stale:
        importlib.invalidate_caches()
    try:
        yield
    except BaseException:
        sys.modules.update(stale)
        raise
