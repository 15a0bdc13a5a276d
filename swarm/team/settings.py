"""The tables of a team file, other than its agents, and the check that every value has its type."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal, Required, cast, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from swarm.support.errors import UsageError, nearest
from swarm.tools.mcp.declaration import McpServer

Routing = Literal["swarm", "supervisor", "single"]
Count = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ZeroOrMore = Annotated[float, Field(ge=0, allow_inf_nan=False)]
closed = with_config(ConfigDict(extra="forbid"))


@closed
class Limits(TypedDict, total=False):
    """Budgets for one turn. The last three are for a day: of one user, or of all visitors together."""

    model_calls: Count
    handoffs: Annotated[int, Field(ge=0)]
    context_tokens: Count
    tokens: Count
    cost: Amount
    fan_out: Count
    concurrency: Count
    tool_seconds: Amount
    result_characters: Count
    user_messages: Count
    user_cost: Amount
    visitor_messages: Count


DEFAULT_LIMITS = Limits(
    model_calls=25,
    handoffs=8,
    context_tokens=24_000,
    fan_out=256,
    concurrency=8,
    tool_seconds=60,
    result_characters=30_000,
)


@closed
class ModelSettings(TypedDict, total=False):
    """How to reach a model, and what it costs. Prices are for a million tokens."""

    name: str
    provider: str
    api: Literal["chat", "responses"]
    temperature: ZeroOrMore
    base_url: str
    api_key_env: str
    extra_body: dict[str, Any]
    fallback: str
    input_price: ZeroOrMore
    output_price: ZeroOrMore
    cached_price: ZeroOrMore
    window: Count
    max_tokens: Count
    max_completion_tokens: Count
    timeout: Amount
    retry_seconds: ZeroOrMore
    stream: bool
    vision: bool
    content_with_calls: Literal["text", "empty", "none"]


@closed
class Example(TypedDict, total=False):
    """A request that an agent should serve, and optionally the call that serves it."""

    user: Required[str]
    tool: str
    arguments: dict[str, Any]


@closed
class Supervision(TypedDict, total=False):
    """How the entry agent works under supervisor routing."""

    decide: Literal["tools", "structured"]
    report: Literal["last", "history"]


@closed
class Guardrails(TypedDict, total=False):
    """Functions f(text, thread), references to them, "redact", "no_false_claims", or rules."""

    input: Sequence[Any]
    output: Sequence[Any]


@closed
class RuleSettings(TypedDict, total=False):
    rule: Required[str]
    refusal: str
    model: str


_TABLES: dict[str, Any] = {
    "guardrails": Guardrails,
    "limits": Limits,
    "model": ModelSettings,
    "models": ModelSettings,
    "examples": Example,
    "mcp": McpServer,
    "supervisor": Supervision,
}


def check_fields(item: Any, prefix: str, skip: str = "") -> None:
    """Refuse a dataclass whose fields do not have their declared types."""
    for field in fields(item):
        value = getattr(item, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if default == () and isinstance(value, str):
            raise UsageError(f"{prefix}{field.name} should be a list, such as [{value!r:.80}].")
        if field.name != skip and (type(value) is not type(default) or value != default):
            check(value, _hints(item.__class__)[field.name], prefix + field.name, _TABLES.get(field.name))


def check(value: Any, kind: Any, where: str, table: Any = None) -> None:
    """Refuse a value that is not of its `kind`. `table` is the TypedDict whose keys a misspelling may have meant."""
    try:
        _adapter(kind).validate_python(list(value) if isinstance(value, tuple) else value, strict=True)
    except ValidationError as error:
        # Pydantic reports an error for each member of a union. The deepest is for the member that was meant.
        problem = max(error.errors(), key=lambda found: (found["type"] == "extra_forbidden", len(found["loc"])))
        where += _path(value, problem["loc"])
        if problem["type"] == "extra_forbidden":
            advice = nearest(str(problem["loc"][-1]), table.__annotations__)
            raise UsageError(f"{where} is not a known key. {advice}") from None
        if problem["type"] == "missing":
            raise UsageError(f"{where} needs the key {problem['loc'][-1]}.") from None
        wanted = problem["msg"].replace("Input should", "should").replace("valid ", "").replace("dictionary", "table")
        raise UsageError(f"{where} {wanted}, not {problem['input']!r:.80}.") from None


def _path(value: Any, steps: tuple[int | str, ...]) -> str:
    """The steps that lead into `value`, without the names of union members that pydantic puts among them."""
    path = ""
    for step in steps:
        if isinstance(value, Mapping) and step in value:
            path, value = f"{path}.{step}", value[step]
        elif isinstance(value, list | tuple) and isinstance(step, int):
            path, value = f"{path}[{step}]", value[step]
    return path


@cache
def _hints(owner: Any) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=None if hasattr(kind, "__total__") else ConfigDict(arbitrary_types_allowed=True))


def routing_named(name: str) -> Routing:
    for routing in get_args(Routing):
        if routing == name:
            return cast(Routing, routing)
    raise UsageError(f'"{name}" is not a routing. {nearest(name, get_args(Routing))}')
