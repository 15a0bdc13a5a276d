"""What can be attached, and what is refused."""

import os

import pytest

from swarm.documents import attachments, readers
from swarm.documents.attachments import read, read_all
from swarm.support.errors import UsageError
from swarm.tools.builtin.files import search_files
from tests.helpers.sample_files import pdf, png, word, zipped


@pytest.mark.parametrize(
    ("data", "media_type", "text"),
    [
        (png(), "image/png", ""),
        (pdf("One", "Two"), readers.PDF, "One\n\nTwo"),
        (word("One", "Two &amp; three"), readers.MEDIA_TYPES["docx"], "One\n\nTwo & three"),
        (b"<svg onload='x()'/>", "text/plain", "<svg onload='x()'/>"),
    ],
    ids=range(4),
)
def test_the_type_comes_from_the_content(data, media_type, text):
    file = read(("../a\x1b.jpg", data))
    assert (file.media_type, file.text, file.name) == (media_type, text, "a.jpg")


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("Café für 5 €", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
        ("Добрый день. Мой заказ пришёл повреждённым, и я хочу вернуть деньги за него.", ["cp1251"]),
        ("こんにちは。注文した商品が壊れていたので、返金をお願いします。", ["shift_jis", "euc_jp"]),
        ("id,name,city\n1,王伟,北京\n2,李娜,上海", ["gbk"]),
        ("Dzień dobry, zamówienie nie dotarło. Proszę o zwrot pieniędzy.", ["cp1250"]),
        ("plain " * 50_000 + "北京", ["utf-8"]),
    ],
    ids=range(6),
)
def test_text_is_read_in_its_own_encoding(text, encodings):
    assert {read(text.encode(encoding)).text for encoding in encodings} == {text}


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        (b"", "is empty"),
        (b"\x7fELF\0\0", "is not a picture"),
        (zipped("a.txt", "x"), "is not a picture"),
        (word("Cut")[:60], "is damaged"),
        (zipped("word/document.xml", "<a>" * 1000), "nested"),
        (pdf("Secret", password="x"), "is encrypted"),
        (b"%PDF-1.7\nnothing", "cannot be read"),
        ("http://127.0.0.1:1/a.png", "never fetched"),
        ("missing.png", "No such file"),
        ("a\0b", "cannot be attached"),
        (".", "is a folder"),
        (3, "not int"),
    ],
    ids=range(12),
)
def test_what_cannot_be_attached_is_refused_with_the_reason(item, reason):
    with pytest.raises(UsageError, match=reason):
        read(item)


def test_limits_are_checked_before_anything_is_read_or_unpacked(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10**10)
    for items, reason in [
        ([tmp_path / "pipe"], "not a regular file"),
        ([tmp_path / "huge"], "10 MB"),
        ([word("a" * 50_000_001)], "unpacks to more"),
        ([zipped("word/document.xml", "<a/>" * 650_001)], "too large to read"),
        ([png()] * 11, "10 files"),
        ([b"a" * attachments.MAX_BYTES] * 3, "20 MB"),
        ("photo.png", "is a list"),
    ]:
        with pytest.raises(UsageError, match=reason):
            read_all(items)


def test_search_files_reads_pdf_and_word(tmp_path, monkeypatch):
    for name, data in {"a.pdf": pdf("A walrus"), "b.docx": word("No", "A narwhal"), "c.pdf": b"%PDF-walrus"}.items():
        (tmp_path / name).write_bytes(data)
    monkeypatch.setenv("SWARM_FILES", str(tmp_path))
    assert search_files("walrus") == "Source: a.pdf, line 1\nA walrus"
    assert search_files("narwhal") == "Source: b.docx, line 1\nNo A narwhal"
