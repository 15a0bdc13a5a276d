"""Evaluating annotations one at a time, including names that are imported only under TYPE_CHECKING."""

import ast
import dataclasses
import inspect
import linecache
import pkgutil
import sys
import typing
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import BaseModel

# Recognised even where the import cannot be found, as when it is inside a function.
_WELL_KNOWN = {
    "Annotated": "typing",
    "Thread": "swarm",
    "RunnableConfig": "langchain_core.runnables",
    "InjectedToolArg": "langchain_core.tools",
    "InjectedToolCallId": "langchain_core.tools",
    "InjectedState": "langgraph.prebuilt",
    "InjectedStore": "langgraph.prebuilt",
    "ToolRuntime": "langgraph.prebuilt",
}


class Hint(NamedTuple):
    """An evaluated annotation. If `problem` says why that failed, Any stands for the part that is unknown."""

    kind: Any
    problem: str | None = None


class Scope:
    """The names that the annotations of a function or a class may use."""

    def __init__(self, owner: Any) -> None:
        module = sys.modules.get(getattr(owner, "__module__", None) or "")
        self._globals: dict[str, Any] = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
        self._names = {one.__name__: one for one in getattr(owner, "__type_params__", ())}
        self._nearby: dict[str, Any] = {owner.__name__: owner} if isinstance(owner, type) else {}
        holder = self._globals.get(getattr(owner, "__qualname__", "").partition(".")[0])
        if isinstance(holder, type):
            self._nearby |= vars(holder)
        with suppress(TypeError, ValueError):
            self._nearby |= inspect.getclosurevars(owner).nonlocals

    def evaluate(self, annotation: Any, *, importing: bool = True) -> Hint:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        unknown: dict[str, Any] = {}
        problem = None
        while True:
            try:
                names = self._names | unknown
                return Hint(get_type_hints(holder, self._globals, names, include_extras=True)["it"], problem)
            except Exception as error:
                name = error.name if isinstance(error, NameError) else None
                if not name or name in names or not importing:
                    return Hint(Any, problem or f"{type(error).__name__}: {error}")
            try:
                self._names[name] = self._find(name)
            except Exception as error:
                unknown[name] = Any
                problem = problem or f"{type(error).__name__}: {error}"

    def _find(self, name: str) -> Any:
        if name in self._nearby:
            return self._nearby[name]
        try:
            return self._import(name)
        except Exception:
            if name not in _WELL_KNOWN:
                raise
            return pkgutil.resolve_name(f"{_WELL_KNOWN[name]}:{name}")

    def _import(self, name: str) -> Any:
        """Run what defines the name under `if TYPE_CHECKING`, in a copy of the module's namespace."""
        file = self._globals.get("__file__") or ""
        linecache.checkcache(file)
        tree = ast.parse("".join(linecache.getlines(file)))
        blocks = [node for node in ast.walk(tree) if isinstance(node, ast.If)]
        lines = [line for block in blocks if ast.unparse(block.test).endswith("TYPE_CHECKING") for line in block.body]
        imports = [line for line in lines if isinstance(line, ast.Import | ast.ImportFrom)]
        # Other imports may be slow, or of packages that are not installed.
        own = [line for line in imports if any((one.asname or one.name).split(".")[0] == name for one in line.names)]
        names = dict(self._globals)
        for line in own or lines:
            with suppress(*(() if own else (Exception,))):
                exec(compile(ast.Module([line], []), file, "exec", dont_inherit=True), names)
        if name not in names:
            raise NameError(f'"{name}" is not defined at the top level of its module')
        return names[name]


def unwrap(kind: Any) -> tuple[list[Any], list[Any]]:
    """The members of a union, and whatever `Annotated` attaches to it or to them."""
    if type(kind).__name__ == "TypeAliasType":
        return unwrap(kind.__value__)
    if get_origin(kind) is Annotated:
        members, notes = unwrap(get_args(kind)[0])
        return members, [*get_args(kind)[1:], *notes]
    if get_origin(kind) in (Union, UnionType):
        parts = [unwrap(member) for member in get_args(kind)]
        return [one for members, _ in parts for one in members], [one for _, notes in parts for one in notes]
    return [kind], []


def types_within(kind: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """A type, its arguments and the types of its fields, at any depth."""
    seen = set() if seen is None else seen
    yield kind
    inner = list(get_args(kind)[:1] if get_origin(kind) is Annotated else get_args(kind))
    if isinstance(named := get_origin(kind) or kind, type) and id(named) not in seen:
        seen.add(id(named))
        inner += _fields(named).values()
    for one in inner:
        yield from types_within(one, seen)


def patch_typed_dict(kind: Any) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so give it a typing_extensions copy.

    The hook is set on the class itself, because pydantic may reach it through a dataclass or another TypedDict.
    """
    if sys.version_info >= (3, 12) or not typing.is_typeddict(kind) or hasattr(kind, "__get_pydantic_core_schema__"):
        return
    make: Any = typing_extensions.TypedDict
    copy = make(kind.__name__, {})
    copy.__annotations__ = _fields(kind)
    for name in ("__required_keys__", "__optional_keys__", "__doc__", "__module__", "__pydantic_config__"):
        if hasattr(kind, name):
            setattr(copy, name, getattr(kind, name))
    kind.__get_pydantic_core_schema__ = staticmethod(lambda _, handler: handler.generate_schema(copy))


def _fields(kind: type) -> dict[str, Any]:
    if issubclass(kind, BaseModel):
        return {name: field.rebuild_annotation() for name, field in kind.model_fields.items()}
    if dataclasses.is_dataclass(kind):
        declared = {field.name: field.type for field in dataclasses.fields(kind)}
    elif typing_extensions.is_typeddict(kind):
        declared = kind.__annotations__
    else:
        return {}
    scope = Scope(kind)
    hints = {name: scope.evaluate(annotation) for name, annotation in declared.items()}
    # What cannot be evaluated is left as it was written, for pydantic to find or to refuse.
    return {name: declared[name] if hint.problem else hint.kind for name, hint in hints.items()}
