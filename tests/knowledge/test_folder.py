"""What is found in a folder of documents, and how its index follows the folder."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from swarm import Runtime, compare
from swarm.knowledge import folder as folders
from swarm.knowledge.cache import index_path
from swarm.knowledge.folder import Folder
from swarm.knowledge.pages import passages_in
from swarm.models.embedded.inference.embedding import Embedder
from swarm.testing import ScriptedModel, call
from tests.helpers import word_encoder
from tests.helpers.common import SWARM
from tests.helpers.rig import solo
from tests.helpers.terminal import Terminal

PAGES = {
    "delivery.md": "# Delivery\n\n## At home\n\nDelivery takes three days.\n\n## Abroad\n\nDelivery abroad takes ten.",
    "gifts.md": "# Gift cards\n\nGift cards last two years.\n\n## Abroad\n\nGift cards work abroad.",
    "more/returns.md": "---\ntitle: Returns\nurl: https://shop.example/returns\n---\nReturn goods within 30 days.",
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "help/more").mkdir(parents=True)
    for name, text in PAGES.items():
        (tmp_path / "help" / name).write_text(text)
    return tmp_path / "help"


@pytest.fixture
def encoder(tmp_path):
    return str(word_encoder.install(" ".join(PAGES.values()) + " thanks hello and", tmp_path / "encoder"))


@pytest.fixture
def read(monkeypatch):
    """The names of the files that have been read."""
    names = []
    monkeypatch.setattr(folders, "passages_in", lambda name, data: names.append(name) or passages_in(name, data))
    return names


def titles(folder, query, *earlier):
    return [passage.title for passage in folder.search(query, earlier)]


def cut(text):
    return passages_in("page.md", text.encode())


@pytest.mark.parametrize(
    "saved",
    [
        b"---\ntitle: 'Returns: a guide'\nurl: https://shop.example/r\n---\n## Shoes\n\nThirty days.",
        b"\xef\xbb\xbf---\r\nTitle: Returns: a guide\r\nurl: https://shop.example/r\r\n---\r\n"
        b"Shoes\r\n--\r\nThirty days.",
        "---\nurl: https://shop.example/r\n---\n# Returns: a guide\n## Shoes\nThirty days.<!-- or 60 -->".encode(
            "utf-16"
        ),
    ],
)
def test_a_passage_carries_its_title_its_headings_and_its_link(saved):
    assert passages_in("r.md", saved) == [
        ("Thirty days.", "r.md", "Returns: a guide › Shoes", "https://shop.example/r")
    ]


def test_a_passage_stays_under_its_heading_and_a_comment_in_code_is_none():
    found = cut("# A\n## B\n### C\nc\n## D\n```sh\n# run\nls\n```\n## Closed on Sundays\n## E\ne")
    assert [(one.title, one.text) for one in found] == [
        ("A › B › C", "c"),
        ("A › D", "```sh\n# run\nls\n```"),
        ("A › Closed on Sundays", "Closed on Sundays"),
        ("A › E", "e"),
    ]


def test_long_tables_lists_and_code_are_cut_where_they_stay_readable():
    rows, head = [f"| Country {n} | {n} euros |" for n in range(200)], "| To | Price |\n|---|---|\n"
    table = cut(head + "\n".join(rows))
    assert len(table) > 5 and all(one.text.startswith(head) for one in table)
    assert [line for one in table for line in one.text.splitlines()[2:]] == rows
    steps = cut("Do this:\n\n" + "".join(f"{n}. Press it.\n   Then wait.\n" for n in range(1, 100)))
    assert steps[0].text.startswith("Do this:\n\n1. ") and len(steps) > 2
    assert all(one.text.endswith("Then wait.") for one in steps)
    code = cut("```py\n" + "    run()\n" * 300 + "```")
    assert len(code) > 2 and all(one.text.startswith("```py\n    run()") and one.text.endswith("\n```") for one in code)


@pytest.mark.parametrize("text", ["One sentence here. " * 300, "退货需要三十天。" * 300, "x" * 5000], ids=len)
def test_long_text_is_cut_without_loss(text):
    found = [one.text for one in cut(text)]
    assert max(map(len, found)) < 750 and "".join("".join(found).split()) == "".join(text.split())


def test_a_follow_up_finds_its_subject_a_new_subject_leaves_it_and_small_talk_finds_nothing(root, encoder):
    folder = Folder(root, encoder)
    assert titles(folder, "and abroad", "delivery takes")[0] == "Delivery › Abroad"
    assert titles(folder, "and abroad", "gift cards last", "thanks")[0] == "Gift cards › Abroad"
    assert titles(folder, "return goods", "delivery takes") == ["Returns"]
    assert titles(folder, "thanks", "delivery takes") == titles(folder, "hello") == []


@pytest.mark.parametrize(
    ("page", "question"), [("商品可以在三十天内退货。", "退货要多久？"), ("Возврат товара: 30 дней.", "возврат?")]
)
def test_other_scripts_are_found_by_their_words(root, encoder, page, question):
    (root / "other.md").write_text(page, "utf-8")
    assert [one.file for one in Folder(root, encoder).search(question)] == ["other.md"]


def test_edits_hold_from_the_next_lookup_and_only_what_changed_is_read_and_encoded(root, encoder, read, monkeypatch):
    assert titles(folder := Folder(root, encoder), "return goods") == ["Returns"]
    read.clear()
    encoded, embed = [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, texts: encoded.extend(texts) or embed(self, texts))
    before = (root / "gifts.md").stat()
    (root / "gifts.md").write_text(PAGES["gifts.md"].replace("two", "ten"))
    os.utime(root / "gifts.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (root / "new.md").write_text("Hello.")
    shutil.rmtree(root / "more")
    assert folder.search("gift cards last")[0].text == "Gift cards last ten years."
    assert encoded == ["Gift cards\nGift cards last ten years.", "Hello.", "gift cards last"]
    assert titles(folder, "return goods") == []
    assert Folder(root, encoder).search("hello") == folder.search("hello") != []
    assert read == ["gifts.md", "new.md"]
    assert sorted(path.name for path in root.iterdir()) == ["delivery.md", "gifts.md", "new.md"]


def test_a_watched_folder_follows_every_kind_of_edit(root, encoder, monkeypatch):
    def replace_the_folder():
        shutil.copytree(root.rename("old"), root)
        (root / "more/returns.md").write_text("Hello 5")

    monkeypatch.setattr(folders, "WATCHED_FROM", 0)
    Path("elsewhere.md").write_text("Thanks")
    (root / "linked.md").hardlink_to("elsewhere.md")
    folder = Folder(root, encoder)
    edits = [
        lambda: (root / "more/returns.md").write_text("Hello 0"),
        lambda: (root / "more/new").mkdir() or (root / "more/new/page.md").write_text("Hello 1"),
        lambda: (root / "more/new/page.md").write_text("Hello 2"),
        lambda: Path("draft").write_text("Hello 3") and Path("draft").replace(root / "gifts.md"),
        lambda: Path("elsewhere.md").write_text("Hello 4"),
        replace_the_folder,
    ]
    for number, edit in enumerate(edits):
        folder.search("hello")
        edit()
        assert f"Hello {number}" in [one.text for one in folder.search("hello")]
    (root / "gifts.md").unlink()
    assert "Hello 3" not in [one.text for one in folder.search("hello")]


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 99, lambda data: data[:5000], lambda data: data[:4096] * 3])
def test_a_damaged_index_is_made_again(root, encoder, read, damage):
    found, path = Folder(root, encoder).search("gift cards"), index_path(root, encoder)
    path.write_bytes(damage(path.read_bytes()))
    assert Folder(root, encoder).search("gift cards") == found
    read.clear()
    assert Folder(root, encoder).search("gift cards") == found and not read


def test_a_run_that_is_interrupted_keeps_its_work(root, encoder, read):
    with pytest.raises(SystemExit):
        Folder(root, encoder).refresh(lambda done, total: done == 2 and sys.exit())
    assert titles(Folder(root, encoder), "return goods") == ["Returns"] and read == list(PAGES)


@pytest.mark.parametrize("cache", ["help/cache", "help/gifts.md/../../encoder/tokenizer.json/cache"])
def test_without_a_place_for_the_index_it_is_kept_in_memory(root, encoder, cache):
    os.environ["SWARM_CACHE"] = cache
    assert titles(folder := Folder(root, encoder), "return goods") == ["Returns"]
    assert "cannot be saved" in folder.warnings[0] and not (root / "cache").exists()


def test_check_says_what_was_indexed_and_what_was_left_out(root, encoder, swarm):
    Path("team.toml").write_text(f'knowledge = "help"\nembedding_model = "{encoder}"\n[agents.desk]')
    Path("private.md").write_text("Gift cards are free for staff.")
    (root / ".draft.md").write_text("Gift cards are free for staff.")
    (root / "out.md").symlink_to("../private.md")
    (root / "more/loop").symlink_to("..")
    (root / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    os.mkfifo(root / "pipe")
    first, *warnings, _ = swarm("check", "team.toml").stdout.splitlines()
    assert first.endswith("help: indexed 3 files, in 5 passages.") and len(warnings) == 3
    assert "broken.pdf" in warnings[0] and "holds it" in warnings[1] and "leads out" in warnings[2]
    found = swarm("knowledge", "and abroad", "--earlier", "gift cards", "--team", "team.toml").stdout
    assert found.startswith("[1] gifts.md · Gift cards › Abroad\n    Gift cards work abroad.") and "staff" not in found
    assert swarm.json("knowledge", "hello", "--team", "team.toml") == []


@pytest.mark.slow
@pytest.mark.parametrize("front", ["server", "repl"])
def test_the_folder_is_indexed_before_anyone_asks(root, encoder, swarm, provider, read, front):
    Path("team.toml").write_text(f'knowledge = "help"\nembedding_model = "{encoder}"\n[agents.desk]')
    if front == "server":
        server = swarm.start("serve", "--team", "team.toml", "--port", 0)
        assert any("Serving" in line for line in server.stderr)
    else:
        (terminal := Terminal(SWARM, "--team", "team.toml")).see("you → desk ›")
        assert terminal.leave() == 0
    assert titles(Folder(root, encoder), "return goods") == ["Returns"] and not read


def test_without_an_encoder_words_decide_and_the_thread_is_told_once(root):
    model = ScriptedModel(clerk=lambda request: "Thirty days [1].")
    team = solo(knowledge=root)
    team.embedding_model = "no/such-encoder"
    with Runtime(team, model=model, db=":memory:") as runtime:
        first, second = (runtime.chat("t").send("Can I return these goods?") for _ in range(2))
    assert [source["url"] for source in first.sources] == ["https://shop.example/returns"]
    assert "words alone" in first.notices[0] and not second.notices


def test_a_case_requires_a_source_and_a_replay_notices_an_edit(root, monkeypatch):
    def clerk(request):
        return "So [1]." if "Some passages" in request.text else call("search_knowledge", query="gift cards")

    def misses(source, **options):
        Path("cases.csv").write_text(f"message,sources\nReturn goods?,{source}")
        report = compare("cases.csv", team=solo(knowledge=root), routings=["swarm"], **options)
        return [miss["got"] for miss in report["results"][0]["turns"][0]["runs"]["swarm"][0]["misses"]]

    assert misses("more/returns.md", models=[ScriptedModel(clerk=clerk)], record="tape") == []
    monkeypatch.setattr(Folder, "search", None)  # A replay needs no index.
    assert misses("https://shop.example/returns", replay="tape") == []
    assert misses("gifts.md", replay="tape") == ["more/returns.md (gifts.md was shown, but not cited)"]
    assert misses("delivery.md", replay="tape") == ["more/returns.md (delivery.md was not found)"]
    with pytest.raises(Exception, match=r'Did you mean "gifts\.md"'):
        misses("gift.md", replay="tape")
    (root / "gifts.md").write_text("No more.")
    assert "knowledge of clerk has changed" in misses("more/returns.md", replay="tape")[0]
