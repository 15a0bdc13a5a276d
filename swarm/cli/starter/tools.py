"""The team's tools. A model sees each function's name, docstring and annotated parameters."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

SAMPLE_ORDERS = [(1001, "a kettle", 40, "delivered"), (1002, "a lamp", 25, "on its way"), (1003, "a rug", 90, "packed")]


def find_order(order: Annotated[int, "The order's number"]) -> str:
    """Say what an order holds and where it is."""
    for item, euros, status in _run("SELECT item, euros, status FROM orders WHERE id = ?", order):
        return f"Order {order} is {item} for {euros} euros. It is {status}."
    return f"There is no order {order}."


def refund(order: Annotated[int, "The order's number"]) -> str:
    """Pay an order's price back to the customer."""
    update = "UPDATE orders SET status = 'refunded' WHERE id = ? AND status != 'refunded' RETURNING euros"
    for (euros,) in _run(update, order):
        return f"Refunded {euros} euros for order {order}."
    return f"Nothing was refunded. {find_order(order)}"


def _run(statement: str, order: int) -> list[tuple[object, ...]]:
    with closing(sqlite3.connect(Path(__file__).with_name("orders.db"))) as shop, shop:
        shop.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item, euros, status)")
        shop.executemany("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?)", SAMPLE_ORDERS)
        return shop.execute(statement, (order,)).fetchall()
