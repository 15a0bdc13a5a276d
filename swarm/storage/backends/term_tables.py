"""Each database's own full-text search, holding one document of ready-made terms for each thread."""

from collections.abc import Collection, Mapping, Sequence

from swarm.storage.database import Sql, TermTable
from swarm.storage.rows import marks

DOCUMENTS_A_TABLE = 4096


class Fts5Terms(TermTable):
    """FTS5 keeps a deleted document's terms until its whole table is rewritten, while every writer waits.

    So the documents are spread over small tables, and a delete rewrites only its own.
    """

    def put(self, sql: Sql, documents: Mapping[int, str]) -> None:
        for table in set(map(_table_of, documents)):
            options = "tokenize = ascii, detail = none, columnsize = 0"
            sql(f"CREATE VIRTUAL TABLE IF NOT EXISTS {table} USING fts5(terms, {options})")
        for number, terms in documents.items():
            sql(f"INSERT OR REPLACE INTO {_table_of(number)} (rowid, terms) VALUES (?, ?)", number, terms)

    def erase(self, sql: Sql, numbers: Sequence[int]) -> None:
        for table in set(map(_table_of, numbers)):
            sql(f"DELETE FROM {table} WHERE rowid IN ({marks(numbers)})", *numbers)
            sql(f"INSERT INTO {table} ({table}) VALUES ('optimize')")

    def having(self, sql: Sql, terms: Collection[str]) -> list[int]:
        tables = sql("SELECT name FROM sqlite_master WHERE name GLOB 'swarm_terms_*[0-9]'")
        return [number for (table,) in tables for (number,) in sql(f"SELECT rowid FROM {table}(?)", " ".join(terms))]


class TsvectorTerms(TermTable):
    """The casts take terms as they are, so no dictionary, locale or extension has a say."""

    create = (
        "CREATE TABLE swarm_terms (number INTEGER PRIMARY KEY, terms TSVECTOR NOT NULL);"
        " CREATE INDEX swarm_terms_terms ON swarm_terms USING gin (terms)"
    )

    def put(self, sql: Sql, documents: Mapping[int, str]) -> None:
        sql(
            "INSERT INTO swarm_terms SELECT number, text::tsvector FROM unnest(?::int[], ?::text[]) AS t (number, text)"
            " ON CONFLICT (number) DO UPDATE SET terms = excluded.terms",
            *(list(documents), list(documents.values())),
        )

    def erase(self, sql: Sql, numbers: Sequence[int]) -> None:
        sql("DELETE FROM swarm_terms WHERE number = ANY(?::int[])", list(numbers))

    def having(self, sql: Sql, terms: Collection[str]) -> list[int]:
        query = "SELECT number FROM swarm_terms WHERE terms @@ ?::tsquery"
        return [number for (number,) in sql(query, " & ".join(terms))]


def _table_of(number: int) -> str:
    return f"swarm_terms_{number // DOCUMENTS_A_TABLE}"
