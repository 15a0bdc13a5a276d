"""What a case may say. Validation takes a function as its context, which is given each warning."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator

Arguments = dict[str, Any]
# True approves, False denies, a text denies with that reason, and an object approves with those arguments.
Decision = bool | str | Arguments
Texts = str | list[str] | None
_Status = Literal["done", "limited", "blocked", "needs_approval", "needs_input", "needs_human"]


class _Shape(BaseModel, strict=True):
    """An unknown key gets a warning, or is refused if it looks like a misspelling of one in `essential`."""

    essential: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _no_misspellings(cls, data: Any, info: ValidationInfo) -> Any:
        for key in [key for key in data if key not in cls.model_fields] if isinstance(data, dict) else ():
            word = key[:200].strip().lower()
            close = get_close_matches(word, cls.essential, 1, 0.75)
            if close and close[0] not in data:
                raise ValueError(f'"{key}" is not a known key. Did you mean "{close[0]}"?')
            if info.context:
                [near] = get_close_matches(word, cls.model_fields, 1, 0)
                hint = f'The nearest known key is "{near}".'
                if cls is Case and key in Expected.model_fields:
                    hint = "It belongs in a turn."
                elif cls is Case and key in SimulatedCase.model_fields:
                    hint = 'A case has either "turns" or a "goal".'
                info.context(f'"{key}" is not a known key, so it is ignored. {hint}')
        return data


class Said(_Shape):
    essential = ("role", "content", "agent")
    role: Literal["user", "assistant"]
    content: str
    agent: str | None = None


class StandIn(BaseModel, strict=True, extra="forbid"):
    """A canned result that replaces a tool call. If there are several, one with matching `arguments` is used."""

    text: str = ""
    arguments: Arguments | None = None
    questions: list[str] = []
    values: dict[str, Any] = {}
    notes: dict[str, str | None] = {}
    hand_to: list[str] = []
    direct: bool = False
    error: bool = False


Results = dict[str, str | StandIn | Annotated[list[str | StandIn], Field(min_length=1)]]


class Staff(BaseModel, strict=True, extra="forbid"):
    """What a person does with a turn that has come to them."""

    reply: str = ""
    hand_to: str | None = None
    task: str = ""


class Checks(_Shape):
    """What should happen in a turn or in a simulated conversation, and what its tools and pauses are given."""

    agent: Texts = None
    tools: list[str] | None = None
    arguments: dict[str, Arguments | list[Arguments]] = {}
    never_tools: Texts = None
    contains: Texts = None
    never_contains: Texts = None
    sources: Texts = None
    status: _Status | None = None
    output: Any = None
    final_values: dict[str, Any] = {}
    rubric: Texts = None
    results: Results = {}
    approve: bool | dict[str, Decision | list[Decision]] | None = None
    answers: list[Any] = []

    @field_validator("status", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @property
    def agents(self) -> list[str]:
        return listed(self.agent)

    @property
    def texts(self) -> list[str]:
        return listed(self.contains)


class Expected(Checks):
    essential = ("user", "agent", "tools", "contains", "results")
    user: str
    set_values: dict[str, Any] = {}
    staff: Staff | None = None

    @field_validator("status", "rubric", "answers", "staff", mode="wrap")
    @classmethod
    def _ignored_if_malformed(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        """Warn and ignore, since a file may use these keys for its own purposes. A misspelt status is refused."""
        try:
            return validate(value)
        except ValidationError as error:
            words = (str(one)[:200].lower() for one in listed(value) if info.field_name == "status")
            slip = any(get_close_matches(word, get_args(_Status), 1, 0.8) for word in words)
            if slip or not (info.context and info.field_name):
                raise
            info.context(f'"{info.field_name}" is ignored: {problem_in(error)[1]}.')
            return cls.model_fields[info.field_name].get_default()


class Case(_Shape):
    """Its `results` hold for every turn that has none of its own for a tool."""

    essential = ("id", "labels", "history", "values", "turns")
    id: str | int = ""
    labels: str | None = None
    history: list[Said] = []
    values: dict[str, Any] = {}
    results: Results = {}
    turns: Annotated[list[Expected], Field(min_length=1)]

    @property
    def judged(self) -> list[tuple[str, Checks]]:
        """Each part that gets a verdict, with the message by which a reader knows it."""
        return [(turn.user, turn) for turn in self.turns]


class SimulatedCase(Case, Checks):
    """A model plays the user. It has no `turns`, and its checks are on the whole conversation."""

    turns: list[Expected] = []
    goal: str
    persona: str = ""
    max_turns: Annotated[int, Field(ge=1, le=1000)] = 10

    @property
    def judged(self) -> list[tuple[str, Checks]]:
        return [(self.goal, self)]


def listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def problem_in(error: ValidationError) -> tuple[str, str]:
    """The error's location and message. For a union, the deepest error is the most informative."""

    def path(problem: Any) -> list[str]:
        steps = map(str, problem["loc"])
        return [step for step in steps if "[" not in step and step not in ("str", "bool", "StandIn")]

    first = path(error.errors()[0])
    problem = max((one for one in error.errors() if path(one)[: len(first)] == first), key=lambda one: len(path(one)))
    return ".".join(path(problem)), problem["msg"].removeprefix("Value error, ")
