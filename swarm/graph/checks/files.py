"""Putting the files of a message through input guardrails: all that is stored of them, and all that is sent."""

from collections.abc import Sequence
from dataclasses import replace

from swarm.documents.attachments import Attachment, stock_name, with_pictures
from swarm.documents.readers import PDF
from swarm.graph.checks.check import Check, functions_and_rules
from swarm.graph.context.attached import as_part, texts_within
from swarm.graph.roster import Member, Roster
from swarm.log.entries import Part
from swarm.support.background import in_thread
from swarm.team.hooks import Guardrail


async def checked_files(
    roster: Roster, holder: Member, whole: Check, files: Sequence[Attachment]
) -> tuple[list[Part], bool]:
    """A block of any file counts for the `whole` message. Also says whether any file was rewritten.

    Functions read all of a file. Rules only block, and a model judges them, so they read what agents would get.
    """
    functions, rules = functions_and_rules(roster.input_guardrails)
    given = [await in_thread(file.without_keys) for file in files]
    kept = [new for file in given if (new := await _past(functions, holder, whole, file))]
    # Documents that took all of the context would be summarised away by the next message.
    room = max(member.limits["context_tokens"] for member in roster.members.values()) * 2 // 3
    parts = []
    sent = with_pictures(kept)
    for file, text in zip(sent, texts_within(sent, room), strict=True):
        parts.append(part := as_part(whole.journal, file, text))
        if rules and (file.partly_read or len(file.all_text) - len(file.text) > room) and file.media_type == PDF:
            part.tokens = 0  # no model gets a PDF that the judge cannot read whole
        check = Check(whole.journal, "input", file.all_text if part.tokens else text, whole.blocks)
        if check.text:
            await check.run(holder, rules, holder.hooks.input)
        whole.usage, whole.outage = whole.usage + check.usage, whole.outage or check.outage
    return parts, kept != given


async def _past(functions: list[Guardrail], holder: Member, whole: Check, file: Attachment) -> Attachment | None:
    """The file as it may be stored. None if a guardrail failed on it, which blocks the message."""
    if not functions:
        return file

    async def read(text: str, blocks: list[tuple[Guardrail, str, str]]) -> Check:
        check = Check(whole.journal, "input", text, blocks)
        if text:
            await check.run(holder, functions, holder.hooks.input)
        return check

    if (check := await read(file.all_text, whole.blocks)).failed:
        return None
    if check.text != file.all_text or file.partly_read:
        shown = await read(file.text, []) if file.hidden else check
        if shown.failed:
            whole.blocks += shown.blocks
            return None
        bare = await in_thread(lambda: file.without_hidden) if shown.text == file.text else None
        if bare and not bare.partly_read and (again := await read(bare.all_text, [])).text == bare.all_text:
            file = file.rewritten(shown.text) if again.failed else bare
        else:
            file = file.rewritten(shown.text)
    # A guardrail written for messages may refuse any file name. Then only the name is replaced.
    name = await read(file.name, [])
    if name.text != file.name and file.media_type == PDF:  # "ann@example.org.pdf" is one address
        name.text = f"{name.text.removesuffix('.pdf')}.pdf"
    return replace(file, name=stock_name(file.media_type) if name.blocks else name.text)
