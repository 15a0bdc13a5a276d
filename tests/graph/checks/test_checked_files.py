"""Input guardrails, and the hiding of keys, cover all of a file that is stored or sent."""

import io
import os
import zipfile
from pathlib import Path

import pytest
from pypdf import PdfReader, PdfWriter
from pypdf.annotations import Link, Text
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, RectangleObject, TextStringObject

from swarm.guardrails import Rewrite, Rule
from tests.helpers.common import KEY
from tests.helpers.rig import solo
from tests.helpers.sample_files import SPACES, mail, pdf, png, word, workbook

BOX = (0, 0, 9, 9)


def edited(edit, **options):
    writer = PdfWriter(io.BytesIO(pdf("The body")), **options)
    edit(writer)
    writer.write(out := io.BytesIO())
    return out.getvalue()


def form(value):
    field = {"/Subtype": NameObject("/Widget"), "/Rect": RectangleObject(BOX)}
    field |= {"/T": TextStringObject("payer"), "/V": TextStringObject(value)}
    return edited(lambda writer: writer.add_annotation(0, {NameObject(key): one for key, one in field.items()}))


def drawn(value):
    def edit(writer):
        stream = DecodedStreamObject()
        stream.set_data(f"BT /F1 9 Tf ({value}) Tj ET".encode())
        stream[NameObject("/BBox")] = RectangleObject(BOX)
        stream[NameObject("/Resources")] = writer.pages[0]["/Resources"]
        note = writer.add_annotation(0, Text(rect=BOX, text="A stamp"))
        note[NameObject("/AP")] = DictionaryObject({NameObject("/N"): writer._add_object(stream)})

    return edited(edit)


def revised(value):
    writer = PdfWriter(io.BytesIO(edited(lambda first: first.add_metadata({"/Title": value}))), incremental=True)
    writer.add_metadata({"/Title": "Clean"})
    writer.write(out := io.BytesIO())
    return out.getvalue()


def word_with(name, content):
    with zipfile.ZipFile(out := io.BytesIO(word("The body")), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


def paragraph(value):
    return f"<w:p><w:r><w:t>{value[:5]}</w:t></w:r><w:r><w:rPr/><w:t>{value[5:]}</w:t></w:r></w:p>"


SHOWN = {
    "middle": lambda value: f"The body {'word ' * 90_000}{value}{' word' * 90_000}".encode(),
    "field": form,
    "annotation": lambda value: edited(lambda writer: writer.add_annotation(0, Text(rect=BOX, text=value))),
    **{
        part: lambda value, part=part, form=form: word_with(f"word/{part}.xml", form.format(SPACES, paragraph(value)))
        for part, form in {
            "header1": "<w:hdr {}>{}</w:hdr>",
            "footer2": "<w:ftr {}>{}</w:ftr>",
            "comments": "<w:comments {}><w:comment>{}</w:comment></w:comments>",
            "footnotes": '<w:footnotes {}><w:footnote w:id="2">{}</w:footnote></w:footnotes>',
        }.items()
    },
    "mail's attachment": lambda value: mail("The body", {"a.docx": word(value)}),
}
HIDDEN = {
    "metadata": lambda value: edited(lambda writer: writer.add_metadata({"/Author": value})),
    "xmp": lambda value: edited(lambda writer: setattr(writer, "xmp_metadata", f"<a>{value}</a>".encode())),
    "link": lambda value: edited(lambda writer: writer.add_annotation(0, Link(rect=BOX, url=f"mailto:{value}"))),
    "embedded": lambda value: edited(lambda writer: writer.add_attachment("a.txt", value.encode())),
    "drawn": drawn,
    "earlier version": revised,
    "deleted": lambda value: word_with("word/old.xml", paragraph(value).replace("w:t>", "w:delText>")),
    "hidden row": lambda value: workbook(
        f'<row r="1"><c r="A1" t="str"><v>The body</v></c></row>'
        f'<row r="2" hidden="1"><c r="A2" t="str"><v>{value}</v></c></row>'
    ),
    "mail header": lambda value: mail("The body", Received=value),
    "mail's metadata": lambda value: mail("The body", {"a.pdf": HIDDEN["metadata"](value)}),
    "page's script": lambda value: f"<html><script>{value}</script>The body".encode(),
    "rtf properties": lambda value: rb"{\rtf1{\info{\author %b}}The body}" % value.encode(),
    "properties": lambda value: word_with("docProps/core.xml", f"<a><creator>{value}</creator></a>"),
    "target": lambda value: word_with("word/_rels/document.xml.rels", f'<a Target="mailto:{value}"/>'),
    "embedded word": lambda value: word_with("word/embeddings/a.docx", word(value)),
}
PLACES = SHOWN | HIDDEN


def no_walrus(text, thread):
    return Rewrite(text.replace("old-walrus-tusk", "[gone]"))


def kept(chat):
    return chat.attachment(chat.history()[0]["attachments"][0]["digest"])


def unpacked(data):
    if data.startswith(b"%PDF"):
        reader = PdfReader(io.BytesIO(data))
        objects = [reader.get_object(number) for number in reader.xref[0]]
        return repr([data, objects, [one.get_data() for one in objects if hasattr(one, "get_data")]])
    return data.decode()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("guardrails", "value"), [(["redact"], "ann@example.com"), ([no_walrus], "old-walrus-tusk"), ([], KEY)]
)
def test_what_is_removed_is_nowhere_in_the_file_and_the_rest_is_kept(provider, opened, place, guardrails, value):
    chat = opened(solo(guardrails={"input": guardrails}))
    assert chat.send("Read", attach=[PLACES[place](f"{value} Thirty days")]).status == "done"
    left = unpacked(kept(chat))
    assert (value in left, value in provider.requests[0].text, "The body" in left) == (False, False, True)
    assert place in HIDDEN or "Thirty days" in left


@pytest.mark.parametrize("place", [place for place in PLACES if "rtf" not in place])
def test_a_file_with_nothing_to_remove_keeps_its_bytes(provider, opened, place):
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.send("Read", attach=[data := PLACES[place]("Thirty days")])
    assert (kept(chat), len(provider.requests[0].files)) == (data, data.startswith(b"%PDF"))


@pytest.mark.parametrize("place", ["metadata", "xmp", "embedded", "earlier version"])
def test_a_pdf_stays_a_pdf_if_its_pages_are_clean(provider, opened, place):
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.send("Read", attach=[HIDDEN[place]("ann@example.com")])
    assert (kept(chat)[:4], len(provider.requests[0].files)) == (b"%PDF", 1)


@pytest.mark.parametrize("guardrail", [lambda text, thread: "walrus" not in text, Rule("No animals.")])
def test_a_forms_field_can_block_the_message(provider, opened, guardrail):
    provider.rule = lambda seen: "No animals." in seen.text and ("BLOCK" if "walrus" in seen.text else "PASS")
    assert opened(solo(guardrails={"input": [guardrail]})).send("Read", attach=[form("A walrus")]).status == "blocked"


def test_what_could_not_be_read_is_not_kept(provider, opened):
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.send("Read", attach=[word_with("word/embeddings/a.bin", b"\0ann@example.com")])
    assert kept(chat) == b"The body"
    chat.send("Read", attach=[edited(lambda writer: writer.add_attachment("a.bin", b"\0ann@example.com"))])
    assert "ann@example.com" not in unpacked(chat.attachment(chat.history()[2]["attachments"][0]["digest"]))


def test_a_file_that_a_guardrail_fails_on_is_not_kept(provider, opened):
    with opened(solo(guardrails={"input": [lambda text, thread: text == "Read" or 1 / 0]})) as chat:
        assert chat.send("Read", attach=[b"A walrus"]).status == "blocked"
    assert b"walrus" not in Path(os.environ["SWARM_DB"]).read_bytes()


def test_names_are_checked(provider, opened):
    chat = opened(solo(guardrails={"input": ["redact", lambda text, thread: "walrus" not in text]}))
    files = [("4111_1111_1111_1111.png", png()), ("ann@example.com.pdf", pdf("Fine")), ("walrus.txt", b"Fine")]
    assert chat.send("Read", attach=files).status == "done"
    names = [one["name"] for one in chat.history()[0]["attachments"]]
    assert names == ["[card number].png", "[email address].pdf", "text.txt"]
