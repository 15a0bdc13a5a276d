"""A sample shop's support desk. The customer's id lives in the thread, where no model can set it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path

from swarm import SwarmError, Thread, ToolError

SHOP = Path(__file__).with_name("sample-support.sql")
BANK_SECONDS = 15
LATEST_FOLLOW_UP_DAYS = 30
ORDERS = (
    "SELECT orders.*, refunds.cents AS refunded FROM orders LEFT JOIN refunds ON order_id = orders.id "
    "WHERE customer = ?"
)
OrderNumber = Annotated[int, "The order's number, such as 1001."]


def identified(thread: Thread) -> Literal[True] | str:
    """The condition on the edges that lead to a customer's own data."""
    if "customer_id" in thread.values:
        return True
    return "The customer is not identified yet. Ask for their email address and postcode, then call identify_customer."


def identify_customer(email: str, postcode: str, thread: Thread) -> str:
    """Identify the customer by the email address and postcode that they gave."""
    with _database() as db:
        customer = db.execute(
            "SELECT * FROM customers WHERE email = ? AND replace(postcode, ' ', '') = ?",
            (email.strip().lower(), "".join(postcode.upper().split())),
        ).fetchone()
    if not customer:
        raise ToolError("No customer has that email address and postcode. Ask the customer to check both.")
    if thread.values.setdefault("customer_id", customer["id"]) != customer["id"]:
        raise ToolError("This thread belongs to another customer. Each customer needs a thread of their own.")
    return f"The customer is {customer['name']}."


def list_orders(thread: Thread) -> str:
    """List the customer's orders, with their prices and status."""
    with _database() as db:
        orders = db.execute(f"{ORDERS} ORDER BY id", (_customer(thread),)).fetchall()
    return "\n".join(map(_describe, orders)) or "The customer has no orders."


def get_order(order_id: OrderNumber, thread: Thread) -> str:
    """Get the price, status and tracking number of one order."""
    with _database() as db:
        return _describe(_order(db, order_id, thread))


def refund(order_id: OrderNumber, thread: Thread, reason: Annotated[str, "In the customer's words."] = "") -> str:
    """Refund an order in full. An order that has not been shipped is cancelled too."""
    with _database() as db:
        order = _order(db, order_id, thread)
        if order["refunded"] is not None:
            raise ToolError(f"Order {order_id} has already been refunded. Nothing more was paid.")
        if order["status"] == "shipped":
            raise ToolError(f"Order {order_id} is on its way. It can be refunded once it has been delivered.")
        db.execute("INSERT INTO refunds VALUES (?, ?, ?)", (order_id, order["cents"], reason))
        cancelled = db.execute(
            "UPDATE orders SET status = 'cancelled' WHERE id = ? AND status = 'processing'", (order_id,)
        ).rowcount
    done = "Cancelled and refunded" if cancelled else "Refunded"
    said = f"{done} order {order_id} ({order['item']}): {_dollars(order['cents'])}."
    # A timer stands in for the bank. A real one would call the thread's `notify` route when it has paid.
    with suppress(SwarmError):  # A thread that is not saved, as in `build_graph`, can be told nothing later.
        paid = f"The sample bank confirms that it has paid {_dollars(order['cents'])} for order {order_id}."
        thread.notify(paid, after=BANK_SECONDS)
        said += " The bank will confirm it here shortly."
    return f"{said} This is a sample shop."


def follow_up(
    order_id: OrderNumber, thread: Thread, minutes: Annotated[int, "How long to wait. A day is 1440."] = 1440
) -> str:
    """Write to the customer again later, to ask how an order has turned out."""
    with _database() as db:
        order = _order(db, order_id, thread)
    if not 1 <= minutes <= LATEST_FOLLOW_UP_DAYS * 1440:
        raise ToolError(f"A follow-up can be from one minute to {LATEST_FOLLOW_UP_DAYS} days away.")
    key, due = f"follow_up_{order_id}", f"The follow-up on order {order_id} ({order['item']}) is due."
    try:
        if key in thread.values:
            thread.cancel_timer(thread.values[key])
        thread.values[key] = thread.notify(f"{due} Ask the customer whether all is well with it.", after=minutes * 60)
    except SwarmError:
        raise ToolError("This conversation is not saved, so there can be no follow-up.") from None
    return f"A follow-up on order {order_id} is set for {minutes} minute{'s' * (minutes > 1)} from now."


def _customer(thread: Thread) -> int:
    # The edges are guarded too, but this holds in a team that is wired otherwise.
    if "customer_id" not in thread.values:
        raise ToolError("The customer is not identified yet. Triage does that, from an email address and a postcode.")
    return int(thread.values["customer_id"])


def _order(db: sqlite3.Connection, order_id: int, thread: Thread) -> sqlite3.Row:
    # As text, so that a number too large for SQLite is merely not found.
    order: sqlite3.Row | None = db.execute(f"{ORDERS} AND id = ?", (_customer(thread), str(order_id))).fetchone()
    if not order:
        # The same words whether the order is missing or someone else's.
        raise ToolError(f"This customer has no order {order_id}.")
    return order


def _describe(order: sqlite3.Row) -> str:
    facts = [order["item"], _dollars(order["cents"]), order["status"]]
    if order["tracking"]:
        facts.append(f"tracking number {order['tracking']}")
    if order["refunded"] is not None:
        facts.append("refunded")
    return f"Order {order['id']}: {', '.join(facts)}."


def _dollars(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02}"


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """A transaction on the database that the SQL script describes, made in the user's data folder on first use.

    It holds the write lock throughout, so what a tool checks is still true when it writes.
    """
    path = user_data_path("ringswarm", appauthor=False) / f"{SHOP.stem}.db"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=20, isolation_level=None)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                # executescript would commit first, and so let a second process fill the tables too.
                for statement in SHOP.read_text(encoding="utf-8").split(";\n"):
                    db.execute(statement)
                db.execute("COMMIT")
                db.execute("BEGIN IMMEDIATE")
            yield db
    except (OSError, sqlite3.DatabaseError) as error:
        raise ToolError(f"The sample database {path} cannot be used: {error}. Deleting it starts afresh.") from None
