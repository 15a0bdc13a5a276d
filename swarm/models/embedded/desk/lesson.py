"""The prompt that shows the model a desk's services, and how messages are filed under their headings."""

import zlib
from collections.abc import Sequence

from swarm.models.embedded import quoting
from swarm.models.embedded.desk.services import Service, examples_of
from swarm.models.embedded.inference.language import Language

TOKENS = 1500  # for all the descriptions, and as many for the examples
LEAST, MOST = 24, 90  # tokens, for one description
SHOTS = 2  # for each heading
# Put after an example, these show that a follow-up stays under its heading.
FOLLOW_UPS = ("and how much is that?", "ok, and after that?")


def lesson_for(language: Language, entries: Sequence[Sequence[Service]]) -> str:
    """Each entry is the services that share a heading."""
    room = max(TOKENS // len(entries), LEAST)

    def line(text: str, limit: int) -> str:
        return language.clip(quoting.flatten(text[:4000]), min(limit, MOST))

    lines = ["A service desk files each customer message under the heading that serves it.\n"]
    lines += [f"{service.heading}: {line(service.description, room)}" for service, *_ in entries]
    shots = [(text, entry[0]) for entry in entries for text in _shots(entry)]
    follow_ups = [*FOLLOW_UPS]
    # Shuffled, since the model would continue a run of one heading.
    for text, service in sorted(shots, key=lambda shot: zlib.crc32(shot[0].encode(errors="replace"))):
        lines.append(f"\nCustomer: {line(text, room // SHOTS)}\nHeading: {service.heading}")
        if follow_ups and (service.is_knowledge or service.kind == "topic"):
            lines.append(f"Customer: {follow_ups.pop(0)}\nHeading: {service.heading}")
    return "\n".join(lines)


def _shots(entry: Sequence[Service]) -> Sequence[str]:
    """The model avoids a heading that it has not seen used, so an entry's own words stand in for missing examples."""
    service, examples = entry[0], examples_of(entry)
    if not service.agent:
        return examples
    if examples:  # Spread over them, since similar ones tend to be listed together.
        return examples[:: max(len(examples) // SHOTS, 1)][:SHOTS]
    if service.topic:
        return [f"{service.topic}?"]
    sentences = quoting.sentences(service.description) or [service.heading]
    return [f"{sentences[-1].rstrip('.')}?" if service.passages else sentences[0]]
