import os

import pytest

from swarm.support.errors import ToolError
from swarm.tools.builtin import files, search_files


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "papers"
    (folder / "deep").mkdir(parents=True)
    (folder / "other.txt").write_text("The minutes of the meeting.")
    monkeypatch.setenv("SWARM_FILES", str(folder))
    return folder


def test_the_best_passage_comes_first_with_its_file_and_line(folder):
    (folder / "deep/bees.md").write_text("Filler words here.\n" * 30 + "\n" + "Bees dance to share news. " * 10)
    (folder / "ball.md").write_text("A dance was held.")
    first, second = search_files("why do the bees dance?").split("\n\n")[:2]
    assert first.startswith("Source: deep/bees.md, line 32\nBees dance")
    assert "minutes" not in second


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("我们明天去北京开会。", "北京"),
        ("我们明天去北京开会。", "什么时候去北京"),
        ("東京タワーは高いです", "タワー"),
        ("서울에서 만나요", "서울"),
        ("ฉันชอบกินข้าวผัด", "ข้าวผัด"),
        ("भारत की राजधानी दिल्ली है", "दिल्ली"),
        ("مَدْرَسَة كبيرة", "مدرسة"),
        ("МОСКВА большая", "москва"),
        ("Café in der Straße", "cafe"),
        ("Café in der Straße", "STRASSE"),
        ("She was running late", "runs"),
    ],
)
def test_any_script_is_searched(folder, text, query):
    (folder / "note.txt").write_text(text, encoding="utf-8")
    assert search_files(query) == f"Source: note.txt, line 1\n{text}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_common_encodings_are_read(folder, encoding):
    (folder / "note.txt").write_text("Crème brûlée", encoding=encoding)
    assert search_files("creme").endswith("\nCrème brûlée")


@pytest.mark.parametrize("query", ['"minutes', "minutes AND NOT", "title:minutes*", "NEAR(minutes", "minutes'; --"])
def test_a_query_is_only_words(query):
    assert "other.txt" in search_files(query)


def test_nothing_outside_the_folder_is_read(folder, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/plan.txt").write_text("walrus")
    (folder / "file.txt").symlink_to(tmp_path / "outside/plan.txt")
    (folder / "linked").symlink_to(tmp_path / "outside")
    (folder / "loop").symlink_to(folder / "loop")
    assert search_files("walrus ../outside/plan.txt").startswith("Nothing")


def test_the_folder_itself_may_be_a_link(folder, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.setenv("SWARM_FILES", str(tmp_path / "link"))
    assert "other.txt" in search_files("minutes")


def test_hidden_binary_and_special_files_are_passed_over(folder):
    (folder / ".env").write_text("walrus")
    (folder / ".git").mkdir()
    (folder / ".git/config").write_text("walrus")
    (folder / "image.bin").write_bytes(b"walrus \0")
    os.mkfifo(folder / "pipe")
    assert search_files("walrus").startswith("Nothing")


def test_changes_are_seen_by_the_next_search(folder):
    assert search_files("walrus").startswith("Nothing")
    (folder / "other.txt").write_text("A walrus.")
    assert "A walrus." in search_files("walrus")
    assert search_files("minutes").startswith("Nothing")
    (folder / "other.txt").unlink()
    assert search_files("walrus").startswith("Nothing")


@pytest.mark.parametrize(("value", "message"), [("", "no folder to search"), ("missing/folder", "not a folder")])
def test_the_folder_must_be_named_and_exist(monkeypatch, value, message):
    monkeypatch.setenv("SWARM_FILES", value)
    with pytest.raises(ToolError, match=message):
        search_files("minutes")


def test_a_huge_folder_is_refused_rather_than_searched_in_part(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 0)
    with pytest.raises(ToolError, match="smaller one"):
        search_files("minutes")


def test_a_query_without_words_is_an_error():
    with pytest.raises(ToolError, match="no words"):
        search_files("*?")
