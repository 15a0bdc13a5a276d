"""The tables, as a list of steps. A new database takes all of them, and an older one takes those that it lacks."""

from collections.abc import Callable
from dataclasses import dataclass

from swarm.storage.backends import backfills
from swarm.storage.database import FORMAT, Database, Sql


@dataclass(frozen=True)
class Step:
    """A step loses nothing that users stored. It has been taken if the table or index named by `creates` exists."""

    creates: str
    statements: tuple[str, ...]
    backfill: Callable[[Sql], None] | None = None


# Add new steps at the end, and never change a released one. The names of tables and indexes start with "swarm_".
STEPS = (
    # `swarm_entries` is the transcript. Its other columns, and all of `swarm_threads` but a thread's title, team,
    # routing, owner and user, are there to be queried and follow from the entries. `words` is the text as search
    # compares it, where that differs from `lower(text)`. `checkpoint` names the checkpoint that matches the
    # transcript, if any.
    Step(
        "swarm_threads",
        (
            """CREATE TABLE swarm_threads (
                thread_id TEXT {binary} PRIMARY KEY, title TEXT NOT NULL, team TEXT, routing TEXT, owner TEXT NOT NULL,
                agent TEXT, turns INTEGER NOT NULL, status TEXT NOT NULL,
                created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
                last_seq INTEGER NOT NULL, last_turn INTEGER NOT NULL, checkpoint TEXT)""",
            "CREATE INDEX swarm_threads_updated ON swarm_threads (updated)",
            "CREATE INDEX swarm_threads_owner ON swarm_threads (owner, updated)",
            """CREATE TABLE swarm_entries (
                thread_id TEXT {binary} NOT NULL, seq INTEGER NOT NULL, turn INTEGER NOT NULL, undone INTEGER NOT NULL,
                at DOUBLE PRECISION NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, words TEXT, body TEXT NOT NULL,
                PRIMARY KEY (thread_id, seq))""",
        ),
    ),
    Step(
        "swarm_entries_request",
        (
            "ALTER TABLE swarm_entries ADD COLUMN request_key TEXT {binary}",
            """CREATE INDEX swarm_entries_request ON swarm_entries (thread_id, request_key)
                WHERE request_key IS NOT NULL""",
        ),
        backfills.request_keys,
    ),
    Step(
        "swarm_blobs",
        (
            "CREATE TABLE swarm_blobs (digest TEXT {binary} PRIMARY KEY, data {bytes} NOT NULL)",
            """CREATE TABLE swarm_blob_uses (
                thread_id TEXT {binary} NOT NULL, digest TEXT {binary} NOT NULL, PRIMARY KEY (thread_id, digest))""",
            "CREATE INDEX swarm_blob_uses_digest ON swarm_blob_uses (digest)",
            "CREATE TABLE swarm_blob_lock (id INTEGER PRIMARY KEY)",
            "INSERT INTO swarm_blob_lock VALUES (1)",
        ),
    ),
    # What tools keep in LangGraph's store. `namespace`, `name` (the item's key) and `value` are JSON. `path` is the
    # start of the namespace, and `digest` stands for namespace and name. `words` is NULL if the item is not indexed.
    Step(
        "swarm_items",
        (
            """CREATE TABLE swarm_items (
                owner TEXT {binary} NOT NULL, path TEXT {binary} NOT NULL, digest TEXT {binary} NOT NULL,
                namespace TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, words TEXT,
                created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
                PRIMARY KEY (owner, path, digest))""",
        ),
    ),
    # The inbox. `wanted_by` names an operator who asks for a thread whose turn is running, perhaps on another machine.
    Step(
        "swarm_waits",
        (
            """CREATE TABLE swarm_waits (
                thread_id TEXT {binary} PRIMARY KEY, kind TEXT NOT NULL, answered INTEGER NOT NULL,
                since DOUBLE PRECISION NOT NULL, due DOUBLE PRECISION, announced DOUBLE PRECISION NOT NULL,
                attempts INTEGER NOT NULL, next_try DOUBLE PRECISION NOT NULL)""",
            "CREATE INDEX swarm_waits_since ON swarm_waits (answered, since)",
            "CREATE INDEX swarm_waits_due ON swarm_waits (due) WHERE due IS NOT NULL",
            "CREATE INDEX swarm_waits_unannounced ON swarm_waits (answered, next_try) WHERE announced <> since",
            "ALTER TABLE swarm_threads ADD COLUMN wanted_by TEXT",
        ),
    ),
    Step(
        "swarm_threads_user",
        (
            "ALTER TABLE swarm_threads ADD COLUMN user_id TEXT {binary} NOT NULL DEFAULT ''",
            "CREATE INDEX swarm_threads_user ON swarm_threads (user_id)",
        ),
    ),
    # Memory. A fact is an item that names the thread and turn that stored it. `vector` is what `encoder` made of it.
    Step(
        "swarm_items_thread",
        (
            "ALTER TABLE swarm_items ADD COLUMN thread_id TEXT {binary}",
            "ALTER TABLE swarm_items ADD COLUMN turn INTEGER",
            "ALTER TABLE swarm_items ADD COLUMN encoder TEXT",
            "ALTER TABLE swarm_items ADD COLUMN vector {bytes}",
            "CREATE INDEX swarm_items_thread ON swarm_items (thread_id) WHERE thread_id IS NOT NULL",
        ),
    ),
    # Recall uses this index to tell whether a user's facts have changed, without reading them.
    Step("swarm_items_updated", ("CREATE INDEX swarm_items_updated ON swarm_items (owner, path, updated)",)),
    # `earlier` is JSON: the versions of a fact that a tool has replaced. `user_owner` is that of the item's thread.
    Step(
        "swarm_items_earlier",
        (
            "ALTER TABLE swarm_items ADD COLUMN user_owner TEXT",
            "ALTER TABLE swarm_items ADD COLUMN earlier TEXT",
            "CREATE INDEX swarm_items_earlier ON swarm_items (owner) WHERE earlier IS NOT NULL",
        ),
    ),
    # `forked_from` is a fork's nearest source that still exists, and `user_owner` the owner whose user it holds.
    Step(
        "swarm_threads_forks",
        (
            "ALTER TABLE swarm_threads ADD COLUMN forked_from TEXT {binary}",
            "ALTER TABLE swarm_threads ADD COLUMN user_owner TEXT",
            "CREATE INDEX swarm_threads_forks ON swarm_threads (forked_from) WHERE forked_from IS NOT NULL",
        ),
        backfills.fork_sources,
    ),
    # The index of threads. `terms_id` numbers a thread's document in it, or is 0 if there is none yet. `terms_seq` is
    # the `last_seq` that the document was made from.
    Step(
        "swarm_threads_terms",
        (
            "{term_table}",
            "ALTER TABLE swarm_threads ADD COLUMN terms_id INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE swarm_threads ADD COLUMN terms_seq INTEGER NOT NULL DEFAULT -1",
            "CREATE INDEX swarm_threads_terms ON swarm_threads (terms_id) WHERE terms_id > 0",
            "CREATE INDEX swarm_threads_unindexed ON swarm_threads (updated) WHERE terms_seq <> last_seq",
            "CREATE TABLE swarm_threads_lock (id INTEGER PRIMARY KEY)",
            "INSERT INTO swarm_threads_lock VALUES (1)",
        ),
        backfills.folded_words,
    ),
    # The mailbox. `storage/mail.py` describes its columns. It takes over the schedules that `swarm_waits` held.
    Step(
        "swarm_mail",
        (
            """CREATE TABLE swarm_mail (
                id {serial}, thread_id TEXT {binary} NOT NULL, kind TEXT NOT NULL, name TEXT {binary} NOT NULL,
                queue TEXT {binary} NOT NULL, body TEXT NOT NULL, not_before DOUBLE PRECISION NOT NULL,
                due DOUBLE PRECISION, tries INTEGER NOT NULL, turn INTEGER)""",
            "CREATE UNIQUE INDEX swarm_mail_name ON swarm_mail (thread_id, kind, name)",
            "CREATE INDEX swarm_mail_due ON swarm_mail (queue, due)",
            "DROP TABLE IF EXISTS swarm_cancellations",
            "DROP INDEX swarm_waits_due",
            "DROP INDEX swarm_waits_unannounced",
        ),
        backfills.scheduled_waits,
    ),
    # Customers. `swarm_keys` holds the secrets with which servers sign the tokens that they give out.
    Step(
        "swarm_quotas",
        (
            """CREATE TABLE swarm_quotas (
                until BIGINT NOT NULL, name TEXT {binary} NOT NULL, count INTEGER NOT NULL,
                cost DOUBLE PRECISION NOT NULL, PRIMARY KEY (until, name))""",
            "CREATE TABLE swarm_keys (name TEXT {binary} PRIMARY KEY, secret TEXT NOT NULL)",
        ),
    ),
    # A customer's feedback on the turn that starts at the entry `seq`.
    Step(
        "swarm_feedback",
        (
            """CREATE TABLE swarm_feedback (
                thread_id TEXT {binary} NOT NULL, seq INTEGER NOT NULL, good INTEGER NOT NULL, comment TEXT NOT NULL,
                at DOUBLE PRECISION NOT NULL, PRIMARY KEY (thread_id, seq))""",
        ),
    ),
    # The webhook and the channels that take a team's texts for customers, each until its subscription lapses.
    Step(
        "swarm_outlets",
        (
            """CREATE TABLE swarm_outlets (
                team TEXT {binary} NOT NULL, outlet TEXT {binary} NOT NULL, until DOUBLE PRECISION NOT NULL,
                PRIMARY KEY (team, outlet))""",
        ),
    ),
    # The operator who has claimed a thread in the inbox, and the one who has dealt with a piece of bad feedback.
    Step(
        "swarm_waits_claimed",
        (
            "ALTER TABLE swarm_waits ADD COLUMN claimed_by TEXT NOT NULL DEFAULT ''",
            "CREATE INDEX swarm_waits_claimed ON swarm_waits (claimed_by, answered, since)",
            "CREATE INDEX swarm_waits_failed ON swarm_waits (answered, since) WHERE kind = 'failure'",
            "ALTER TABLE swarm_feedback ADD COLUMN dealt_by TEXT NOT NULL DEFAULT ''",
            "CREATE INDEX swarm_feedback_open ON swarm_feedback (thread_id) WHERE good = 0 AND dealt_by = ''",
        ),
    ),
)


def is_current(database: Database, sql: Sql) -> bool:
    """Whether there is nothing to migrate. It only reads, and refuses a newer format."""
    version = database.read_format(sql)
    database.check_format(version)
    present = database.tables(sql)
    return version == FORMAT and {step.creates for step in STEPS} <= present and "swarm_search_blocks" not in present


def migrate(database: Database, sql: Sql) -> None:
    """Bring the database up to date, within a transaction that excludes every other migration."""
    version = database.read_format(sql)  # Read again, since another process may have migrated in the meantime.
    database.check_format(version)
    if version == 1:
        # Format 1 kept another state in its checkpoints. Without one, a thread is replayed from its entries.
        sql("UPDATE swarm_threads SET checkpoint = NULL")
    present = database.tables(sql)
    if "swarm_search_blocks" in present:  # An earlier release's index, which erasing would no longer reach.
        for table in ("blocks", "pages", "slots", "lock"):
            sql(f"DROP TABLE swarm_search_{table}")
        sql("DROP INDEX swarm_threads_stale")
        sql("ALTER TABLE swarm_threads DROP COLUMN indexed_seq")
    for step in STEPS:
        if step.creates not in present:
            for statement in step.statements:
                sql(statement.format(**database.types, term_table=database.terms.create))
            if step.backfill:
                step.backfill(sql)
    if version != FORMAT:
        database.write_format(sql)
