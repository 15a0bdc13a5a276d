"""A model is given the content of whatever a tool returns."""

import sqlite3
import threading
import time
from dataclasses import dataclass
from datetime import date
from itertools import count

import numpy
import pytest
from langchain_core.documents import Document
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, ConfigDict, SecretStr

from tests.helpers.provider import tool
from tests.helpers.rig import solo


@pytest.fixture(params=["function", "decorator"])
def run(request, opened, provider):
    """Has a model call some functions, and gives the text of each result."""

    def run(*functions, **keys):
        provider.script(clerk=[[tool(function.__name__) for function in functions]])
        if request.param == "decorator":
            functions = [langchain_tool(description="Gives.")(function) for function in functions]
        opened(solo(*functions, **keys)).send("Go")
        return [message["content"] for message in provider.requests[-1].body["messages"] if message["role"] == "tool"]

    return run


def giving(*values):
    def one(at):
        def give():
            return values[at]

        give.__name__ = f"give_{at}"
        return give

    return map(one, range(len(values)))


def test_generators_are_read_to_their_end(run):
    def lines():
        yield "one"
        yield "two"

    async def records():
        yield {"n": 1}
        yield {"n": 2}

    async def mapped():
        return map(abs, [-1, -2])

    def broken():
        yield "one"
        raise ValueError("torn")

    assert run(lines, records, mapped, broken) == ["one\ntwo", '[{"n":1},{"n":2}]', "[1,2]", "Error: ValueError: torn"]


def test_an_endless_generator_is_stopped(run):
    def numbers():
        yield from count()

    async def words():
        while True:
            yield "x" * 1_000_000

    first, second = run(numbers, words)
    assert first.endswith('99999,"[stopped after 100,000 items: there are more]"]')
    assert second.endswith("x\n[stopped after 10 items: there are more]")


def test_a_slow_generator_times_out_and_is_closed(run):
    closed = threading.Event()

    def drip():
        try:
            while True:
                yield time.sleep(0.05)
        finally:
            closed.set()

    assert "timed out after 1 seconds" in run(drip, limits={"tool_seconds": 1})[0]
    assert closed.wait(30)


def test_database_rows_keep_their_columns(run):
    def cursor():
        return sqlite3.connect(":memory:").execute("SELECT 1 AS id, 2 AS id")

    def rows():
        database = sqlite3.connect(":memory:")
        database.row_factory = sqlite3.Row
        return database.execute("SELECT 'tea' AS item").fetchall()

    assert run(cursor, rows) == ['[{"id":1,"id_":2}]', '[{"item":"tea"}]']


def test_arrays_are_whole(run):
    whole, days = run(*giving(numpy.arange(2000), {"days": numpy.array(["2027-03-05"], "datetime64[D]")}))
    assert (whole, days) == (str(list(range(2000))).replace(" ", ""), '{"days":["2027-03-05"]}')


def test_pandas_tables_are_whole(run):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"shop": ["north"], "text": ["x" * 200]})
    assert run(*giving(frame, frame.groupby("shop").text.count())) == [
        f'[{{"shop":"north","text":"{"x" * 200}"}}]',
        '[{"shop":"north","text":1}]',
    ]


def test_polars_tables_are_whole(run):
    frame = pytest.importorskip("polars").DataFrame({"n": [1, 2]})
    assert run(*giving(frame, frame.lazy(), frame["n"])) == ['[{"n":1},{"n":2}]', '[{"n":1},{"n":2}]', "[1,2]"]


class Order:
    def __init__(self):
        self.item, self._key = "tea", "hidden"


class Price:
    def __str__(self):
        return "3 euros"


@dataclass
class Basket:
    orders: object
    day: date


class Account(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    password: SecretStr
    last: Order


def test_objects_are_shown_by_their_content_at_any_depth(run):
    loop = Order()
    loop.next = loop
    basket = Basket((one for one in (Order(), Price(), {2, 1})), date(2027, 3, 5))
    assert run(*giving(basket, Account(password="x", last=Order()), loop, [object()], [Document("Text")])) == [
        '{"orders":[{"item":"tea"},"3 euros",[1,2]],"day":"2027-03-05"}',
        '{"password":"**********","last":{"item":"tea"}}',
        '{"item":"tea","next":"[Order: not shown]"}',
        '["[object: not shown]"]',
        '[{"id":null,"metadata":{},"page_content":"Text","type":"Document"}]',
    ]


def test_content_blocks_are_read_and_data_that_resembles_them_is_kept(run):
    blocks = [{"type": "text", "text": "A chart"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
    assert run(*giving(blocks, [{"type": "file", "name": "a.txt"}], [])) == [
        "A chart\n[image left out: only text can be shown]",
        '[{"type":"file","name":"a.txt"}]',
        "[]",
    ]


def test_the_content_beside_an_artifact_is_read_too(opened, provider):
    @langchain_tool(response_format="content_and_artifact")
    def find():
        """Finds."""
        return [Order()], {"source": "shelf"}

    provider.script(clerk=[tool("find")])
    opened(solo(find)).send("Go")
    assert provider.requests[-1].last["content"] == '[{"item":"tea"}]'
