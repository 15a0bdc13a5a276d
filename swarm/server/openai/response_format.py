"""Whether a team's typed answers satisfy the format that a request asks for."""

from dataclasses import dataclass, field
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from swarm.graph.roster import Member, Roster
from swarm.support.errors import UsageError
from swarm.support.text import clip, to_json

_ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "discriminator"}
_ANNOTATIONS |= {"$schema", "$id", "$comment", "$defs", "definitions"}


@dataclass(frozen=True)
class Format:
    """`where` is the request's field, for messages."""

    where: str
    schema: dict[str, Any]

    @classmethod
    def read(cls, where: str, given: dict[str, Any] | None) -> "Format | None":
        """None stands for plain text. Chat completions nest the schema under "json_schema", and responses do not."""
        if not given or given.get("type") == "text":
            return None
        if given.get("type") == "json_object":
            return cls(where, {"type": "object"})
        inner = given.get("json_schema", given)
        if given.get("type") != "json_schema" or not (
            isinstance(inner, dict) and isinstance(inner.get("schema"), dict)
        ):
            raise UsageError(f'{where} is of the type "text", "json_object", or "json_schema" with a schema.')
        try:
            Draft202012Validator.check_schema(inner["schema"])
        except (SchemaError, RecursionError) as error:
            raise UsageError(f"{where} has no valid schema: {clip(str(error).splitlines()[0], 200)}.") from None
        return cls(where, inner["schema"])

    def require_of(self, roster: Roster) -> None:
        """It is decided before the turn, since a refusal must not come after tools have run."""
        for member in _answering(roster):
            if not member.output:
                raise UsageError(
                    f"{self.where} cannot be honoured, because {member.name} may answer and has no output type. "
                    f"Give it one in the team file, or leave {self.where} out."
                )
            written = TypeAdapter(member.output.kind).json_schema(mode="serialization", schema_generator=_AsWritten)
            try:
                gap = _Comparison(written, self.schema).gap(written, self.schema, "the answer")
            except RecursionError:
                gap = "the schema is nested too deeply"
            if gap:
                raise UsageError(f"{self.where} cannot be honoured by the output type of {member.name}: {gap}.")


def _answering(roster: Roster) -> list[Member]:
    """Every member whose answer can end a turn. A supervisor's workers only report."""
    names = [roster.entry, *(name for name, member in roster.members.items() if member.holds and name != roster.entry)]
    for name in names:
        member = roster.members[name]
        onward = [] if member.supervision else [edge.target for edge in member.edges.values()]
        names += [one for one in dict.fromkeys([*onward, member.fallback]) if one and one not in names]
    return [roster.members[name] for name in names if not roster.members[name].agent.route_only]


class _AsWritten(GenerateJsonSchema):
    """A field with a default is always there in an answer. Only a TypedDict can leave a key out."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return field["type"] != "typed-dict-field" or super().field_is_required(field, total)


@dataclass
class _Comparison:
    """Says no where it cannot tell that every value of our schema fits theirs."""

    our_root: dict[str, Any]
    their_root: dict[str, Any]
    _known: dict[tuple[int, int], str | None] = field(default_factory=dict)

    def gap(self, ours: Any, theirs: Any, at: str) -> str | None:
        if theirs is True or ours is False:
            return None
        if theirs is False:
            return f"{at} is not allowed by the schema"
        if (pair := (id(ours), id(theirs))) not in self._known:
            self._known[pair] = None  # a type may hold itself
            self._known[pair] = self._gap({} if ours is True else ours, theirs, at)
        return self._known[pair]

    def _gap(self, ours: dict[str, Any], theirs: dict[str, Any], at: str) -> str | None:
        if "$ref" in ours:
            return self.gap(_follow(self.our_root, ours["$ref"]), theirs, at)
        if options := ours.get("anyOf") or ours.get("oneOf"):
            return next(filter(None, (self.gap(option, theirs, at) for option in options)), None)
        keywords = sorted(theirs.keys() - _ANNOTATIONS, key=lambda keyword: (keyword != "type", keyword))
        return next(filter(None, (self._keyword_gap(ours, theirs, keyword, at) for keyword in keywords)), None)

    def _keyword_gap(self, ours: dict[str, Any], theirs: dict[str, Any], keyword: str, at: str) -> str | None:
        wanted, own = theirs[keyword], ours.get("properties", {})
        # A type with fields writes no others, unless it says so.
        others = ours.get("additionalProperties", "properties" not in ours)
        gaps: list[str | None] = []
        if ours.get("type", "object") != "object" and keyword in ("required", "properties", "additionalProperties"):
            return None
        match keyword:
            case "$ref":
                return self.gap(ours, _follow(self.their_root, wanted), at)
            case "anyOf":
                gaps = [self.gap(ours, option, at) for option in wanted]
                return gaps[0] if all(gaps) else None
            case "allOf":
                gaps = [self.gap(ours, part, at) for part in wanted]
            case "required":
                gaps = [f'{at} may lack "{name:.80}"' for name in wanted if name not in ours.get("required", ())]
            case "properties":
                gaps = [self.gap(own.get(name, others), one, f'"{name:.80}"') for name, one in wanted.items()]
            case "additionalProperties":
                gaps = [
                    self.gap(own[name], wanted, f'"{name}"') for name in own if name not in theirs.get("properties", ())
                ]
                gaps.append(self.gap(others, wanted, f"a further key of {at}"))
            case "items" if ours.get("type", "array") == "array":
                items = [*ours.get("prefixItems", ()), ours.get("items", True)]
                gaps = [self.gap(item, wanted, f"an item of {at}") for item in items]
            case "items":
                pass
            case _ if not _implies(ours, keyword, wanted):
                return f"{at} need not have {keyword} {clip(to_json(wanted), 200)}"
        return next(filter(None, gaps), None)


def _implies(ours: dict[str, Any], keyword: str, wanted: Any) -> bool:
    if keyword == "type":
        allowed = [wanted] if isinstance(wanted, str) else wanted
        return ours.get("type") in allowed or (ours.get("type") == "integer" and "number" in allowed)
    if keyword in ("enum", "const"):
        values = [ours["const"]] if "const" in ours else [None] if ours.get("type") == "null" else ours.get("enum")
        return bool(values) and {*map(to_json, values or ())} <= {
            *map(to_json, wanted if keyword == "enum" else [wanted])
        }
    # The schemas inside these could hold references, which mean different things on each side.
    return keyword in ours and ours[keyword] == wanted and "$ref" not in to_json(wanted)


def _follow(root: dict[str, Any], reference: str) -> Any:
    first, *steps = reference.split("/")
    found: Any = root if first == "#" else None
    for step in steps:
        found = found.get(step) if isinstance(found, dict) else None
    if not isinstance(found, dict) or (steps and (len(steps) != 2 or steps[0] not in ("$defs", "definitions"))):
        raise UsageError(f'The response format refers to "{reference:.80}", which is not one of its own $defs.')
    return found
