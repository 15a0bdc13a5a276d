"""The search index as table rows: blocks of signatures, stored bit by bit so that a search reads only its own bits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from swarm.storage.database import Sql
from swarm.storage.rows import marks, portions
from swarm.storage.search.signatures import side_by_side

MOST_COLUMNS = 2048
_MOST_BYTES = 2**22  # A block is rewritten whole, while on SQLite every writer waits.
_PAGE_BYTES = 1920  # PostgreSQL would move a longer value out of its row.
_PAGES = 2**12  # the page numbers that each block has to itself


class Block(NamedTuple):
    """A matrix of `size` rows of `width` bytes. No thread in it was updated after `newest`."""

    id: int
    size: int
    width: int
    newest: float

    @property
    def rows_a_page(self) -> int:
        return _PAGE_BYTES // self.width

    @property
    def free_columns(self) -> int:
        return min(MOST_COLUMNS, _MOST_BYTES * 8 // self.size) - self.width * 8


class Signed(NamedTuple):
    thread_id: str
    updated: float
    signature: bytes


def lock(sql: Sql) -> None:
    """Make other changes to the index wait for this transaction. Take it before any other row, or risk a deadlock."""
    sql("UPDATE swarm_search_lock SET id = id")


def blocks(sql: Sql) -> list[Block]:
    """The newest first."""
    return [Block(*row) for row in sql("SELECT id, size, width, newest FROM swarm_search_blocks ORDER BY newest DESC")]


def slots_with(sql: Sql, among: Sequence[Block], bits: Collection[int]) -> list[int]:
    """The slots whose signatures have all these bits."""
    wanted = ", ".join(
        f"({block.id}, {block.id * _PAGES + page}, {row * block.width + 1}, {block.width})"
        for block in among
        for page, row in {divmod(bit % block.size, block.rows_a_page) for bit in bits}
    )
    rows = sql(
        f"WITH wanted (block, page, start, width) AS (VALUES {wanted})"
        " SELECT block, substr(bits, start, width) FROM wanted JOIN swarm_search_pages ON id = page"
    )
    columns: dict[int, int] = {}
    for block_id, row in rows:
        columns[block_id] = columns.get(block_id, -1) & int.from_bytes(row, "little")
    slots = []
    for block_id, left in columns.items():
        while left:
            column = left.bit_length() - 1
            slots.append(block_id * MOST_COLUMNS + column)
            left ^= 1 << column
    return slots


def add(sql: Sql, threads: Sequence[Signed]) -> None:
    """Give each thread a new slot. Its earlier ones are retired where they are, so that few blocks are rewritten."""
    names = [thread.thread_id for thread in threads]
    retire = f"UPDATE swarm_search_slots SET live = 0 WHERE live = 1 AND thread_id IN ({marks(names)}) RETURNING slot"
    for block_id in {slot // MOST_COLUMNS for (slot,) in sql(retire, *names)}:
        _drop_if_sparse(sql, _block(sql, block_id))
    by_size = defaultdict(list)
    for thread in threads:
        by_size[len(thread.signature) * 8].append(thread)
    for size, left in by_size.items():
        while left:
            block = _with_room(sql, size)
            _append(sql, block, left[: block.free_columns])
            left = left[block.free_columns :]


def erase(sql: Sql, thread_ids: Sequence[str]) -> None:
    """Clear every bit that these threads have set, in retired slots too."""
    lock(sql)
    query = f"DELETE FROM swarm_search_slots WHERE thread_id IN ({marks(thread_ids)}) RETURNING slot"
    gone: dict[int, int] = defaultdict(int)
    for (slot,) in sql(query, *thread_ids):
        gone[slot // MOST_COLUMNS] |= 1 << slot % MOST_COLUMNS
    for block_id, columns in gone.items():
        if not _drop_if_sparse(sql, block := _block(sql, block_id)):
            matrix, mask = _read(sql, block), columns.to_bytes(block.width, "little") * block.size
            _write(sql, block, (int.from_bytes(matrix) & ~int.from_bytes(mask)).to_bytes(len(matrix)))


def _block(sql: Sql, block_id: int) -> Block:
    return Block(*sql("SELECT id, size, width, newest FROM swarm_search_blocks WHERE id = ?", block_id)[0])


def _with_room(sql: Sql, size: int) -> Block:
    present = {block.id: block for block in blocks(sql)}
    new = Block(next(number for number in count() if number not in present), size, 0, 0.0)
    return next((block for block in present.values() if block.size == size and block.free_columns > 0), new)


def _append(sql: Sql, block: Block, threads: Sequence[Signed]) -> None:
    matrix = side_by_side(_read(sql, block), [thread.signature for thread in threads])
    newest = max(block.newest, *(thread.updated for thread in threads))
    _write(sql, block._replace(width=len(matrix) // block.size, newest=newest), matrix)
    slots = enumerate(threads, block.id * MOST_COLUMNS + block.width * 8)
    _insert(sql, "swarm_search_slots (slot, thread_id)", [(slot, thread.thread_id) for slot, thread in slots])


def _drop_if_sparse(sql: Sql, block: Block) -> bool:
    """Drop a block that is mostly unused. The threads that were left in it are indexed again later."""
    slots = f"FROM swarm_search_slots WHERE slot BETWEEN {_span(block, MOST_COLUMNS)}"
    [(live,)] = sql(f"SELECT count(*) {slots} AND live = 1")
    if live * 2 > (block.width - 1) * 8:
        return False
    sql(f"UPDATE swarm_threads SET indexed_seq = -1 WHERE thread_id IN (SELECT thread_id {slots} AND live = 1)")
    sql(f"DELETE {slots}")
    _delete(sql, block)
    return True


def _read(sql: Sql, block: Block) -> bytes:
    pages = sql(f"SELECT bits FROM swarm_search_pages WHERE id BETWEEN {_span(block, _PAGES)} ORDER BY id")
    return b"".join(bits for (bits,) in pages)


def _write(sql: Sql, block: Block, matrix: bytes) -> None:
    _delete(sql, block)
    _insert(sql, "swarm_search_blocks (id, size, width, newest)", [block])
    step = block.rows_a_page * block.width
    pages = (matrix[start : start + step] for start in range(0, len(matrix), step))
    _insert(sql, "swarm_search_pages (id, bits)", list(enumerate(pages, block.id * _PAGES)))


def _delete(sql: Sql, block: Block) -> None:
    sql(f"DELETE FROM swarm_search_pages WHERE id BETWEEN {_span(block, _PAGES)}")
    sql("DELETE FROM swarm_search_blocks WHERE id = ?", block.id)


def _span(block: Block, each: int) -> str:
    return f"{block.id * each} AND {(block.id + 1) * each - 1}"


def _insert(sql: Sql, table: str, rows: Sequence[Sequence[object]]) -> None:
    for some in portions(rows):
        values: Iterable[object] = (value for row in some for value in row)
        sql(f"INSERT INTO {table} VALUES {', '.join([f'({marks(some[0])})'] * len(some))}", *values)
