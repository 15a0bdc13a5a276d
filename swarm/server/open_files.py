"""The process's limit on open files, and the share of it that event streams may take."""

import sys

MOST_STREAMS = 1000
FILES_PER_TURN = 4  # its client's socket, its lock, its model's socket, and one for a tool
OTHER_FILES = 128  # the database, MCP servers, and requests that are not turns
WANTED_FILES = 8192  # Idle connections and parallel tools need room too. macOS allows 10,240 at most.


def room_for_streams(max_turns: int) -> int:
    """Raise the soft limit as far as is useful and allowed, and return how many streams fit beside the turns."""
    if sys.platform == "win32":  # It has no such limit on sockets.
        return MOST_STREAMS
    import resource

    reserved = OTHER_FILES + FILES_PER_TURN * max_turns
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (sys.maxsize if limit == resource.RLIM_INFINITY else limit for limit in limits)
    if (wanted := min(max(WANTED_FILES, reserved + MOST_STREAMS), hard)) > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := wanted, limits[1]))
    # Some streams are allowed even if --max-turns is more than the files can serve, or the console would not work.
    return min(MOST_STREAMS, max(soft - reserved, soft // 16))
