"""The REPL on piped input: each line is a turn or a command."""

from swarm.support.errors import SwarmError, UsageError
from swarm.terminal.input import read_lines
from swarm.terminal.repl.commands import handle
from swarm.terminal.session import Session
from swarm.terminal.turns import EXIT_CODES


def run_piped(session: Session) -> int:
    """The exit code is that of the first failure, or else of the last turn."""
    session.runtime.compile()
    session.warn_without_user()
    failure = 0
    for line in read_lines():
        try:
            if line.strip():
                handle(session, line)
        except SwarmError as error:
            session.output.error(str(error))
            failure = failure or (2 if isinstance(error, UsageError) else 1)
        failure = failure or int(session.turns[-1:] == ["failed"])
        if session.turns[-1:] == ["cancelled"]:
            return EXIT_CODES["cancelled"]
        if session.ended:
            break
    if session.attached:
        session.output.error(
            f"No message took {', '.join(file.name for file in session.attached)}, so it was not sent."
        )
        failure = failure or 2
    return failure or (EXIT_CODES[session.turns[-1]] if session.turns else 0)
