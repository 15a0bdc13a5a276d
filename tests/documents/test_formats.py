"""A model reads what a person who opens the file would see."""

import io

import pytest
from pypdf import PdfWriter
from pypdf.annotations import Link
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    RectangleObject,
    TextStringObject,
)

from swarm.documents import read_document
from swarm.documents.attachments import read
from swarm.support.errors import UsageError
from tests.helpers.rig import solo
from tests.helpers.sample_files import SPACES, links, mail, pdf, png, word, workbook, zipped


def text_of(data):
    return read_document("a", data).text


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word_of(body, **parts):
    return zipped("word/document.xml", f"<w:document {SPACES}><w:body>{body}</w:body></w:document>", **parts)


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        (run("90", "<w:strike/>") + run("75"), "~~90~~75"),
        (run("10") + run("6", '<w:vertAlign w:val="superscript"/>'), "10<sup>6</sup>"),
        (run("ann_") + run("b@example.com", "<w:b/>") + run("x", "<w:vanish/>"), "ann_b@example.com"),
        (
            f"<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins>{run('60')}</w:ins>",
            "[deleted: 30][inserted: 60]",
        ),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:t>K</w:t><w:noBreakHyphen/><w:t>2</w:t></w:r>', "☑K-2"),
        ("<w:r><w:fldChar><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:fldChar></w:r>", "☒"),
        (
            "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>",
            r"$\frac{1}{2}$",
        ),
    ],
    ids=range(7),
)
def test_word_text_keeps_its_meaning(xml, text):
    assert text_of(word_of(f"<w:p>{xml}</w:p>")) == text


def test_word_table_keeps_its_cells_in_place():
    def cell(text, span=1):
        return f'<w:tc><w:tcPr><w:gridSpan w:val="{span}"/></w:tcPr><w:p>{run(text)}</w:p></w:tc>'

    repeated = f"<w:sdt><w:sdtContent><w:tr>{cell('Total', 2)}{cell('60')}</w:tr></w:sdtContent></w:sdt>"
    data = word_of(f"<w:tbl><w:tr>{cell('Item')}{cell('')}{cell('Net')}</w:tr>{repeated}</w:tbl>")
    assert text_of(data) == "| Item |  | Net |\n| --- | --- | --- |\n| Total | (merged) | 60 |"


def test_pictures_inside_a_document_reach_the_model(provider, opened):
    parts = {"word/_rels/document.xml.rels": links(image="a.png"), "word/a.png": png(7)}
    data = word_of('<w:p><w:r><w:drawing><a:blip r:embed="image"/></w:drawing></w:r></w:p>', **parts)
    chat = opened(solo(guardrails={"input": ["redact"]}))
    chat.send("Read", attach=[("a.eml", mail("From ann@example.com", {"a.docx": data}))])
    assert [one["name"] for one in chat.history()[0]["attachments"]] == ["a.eml", "Picture 1 of a.eml"]
    assert ("[Picture 1]" in provider.requests[0].text, len(provider.requests[0].files)) == (True, 1)


def test_a_sheet_is_read_as_it_is_displayed():
    formats = {"d mmm yyyy h:mm": 45421.5, "0.0%": 0.125, "&quot;€&quot;#,##0.00": 1234.5}
    codes = "".join(f'<numFmt numFmtId="{164 + at}" formatCode="{code}"/>' for at, code in enumerate(formats))
    styles = "".join(f'<xf numFmtId="{164 + at}"/>' for at in range(3))
    cells = "".join(f'<c r="{"ABC"[at]}1" s="{at}"><v>{one}</v></c>' for at, one in enumerate(formats.values()))
    parts = {
        "xl/_rels/sheet.xml.rels": links(comments="notes.xml"),
        "xl/notes.xml": '<comments><comment ref="B1"><t>Agreed</t></comment></comments>',
    }
    styles = f"<numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs>"
    text = text_of(workbook(f'<row r="1">{cells}<c r="D1"><f>C1*2</f></c></row>', styles, **parts))
    shown = ["9 May 2024 12:00", "12.5%", "€1,234.50", "[Formula, never calculated: =C1*2]", "B1 [Comment: Agreed]"]
    assert text.splitlines()[0] == f"| {' | '.join(shown)} |"


def test_a_slide_keeps_its_raised_figures():
    runs = '<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'
    shapes = f"<p:cSld><p:spTree><p:sp><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp></p:spTree></p:cSld>"
    parts = {"ppt/_rels/presentation.xml.rels": links(slide="s.xml"), "ppt/s.xml": f"<p:sld {SPACES}>{shapes}</p:sld>"}
    listed = f'<p:presentation {SPACES}><p:sldIdLst><p:sldId r:id="slide"/></p:sldIdLst></p:presentation>'
    assert text_of(zipped("ppt/presentation.xml", listed, **parts)) == "10<sup>6</sup>"


def test_opendocument_shows_changes_and_comments():
    spaces = " ".join(f'xmlns:{one[0]}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "text"))
    body = (
        '<t:tracked-changes><t:changed-region t:id="a"><t:deletion><t:p>30</t:p></t:deletion></t:changed-region>'
        '</t:tracked-changes><t:p><t:change t:change-id="a"/>60<o:annotation><t:p>Why?</t:p></o:annotation></t:p>'
    )
    content = f"<o:document-content {spaces}><o:body><o:text>{body}</o:text></o:body></o:document-content>"
    data = zipped("mimetype", "application/vnd.oasis.opendocument.text", **{"content.xml": content})
    assert text_of(data) == "[deleted: 30]60 [Comment: Why?]"


def test_rtf_shows_headers_changes_and_raised_figures():
    data = rb"{\rtf1\ansi{\header K-204\par}{\deleted f\'fcr}10{\super 6}\par}"
    assert text_of(data) == "[Header]\n\nK-204\n\n[End of header]\n\n[deleted: für]10<sup>6</sup>"


def drawn(*texts, more="", edit=lambda writer: None):
    writer, stream = PdfWriter(clone_from=io.BytesIO(pdf(""))), DecodedStreamObject()
    stream.set_data(("".join(f"BT /F1 6 Tf {x} {y} Td ({text}) Tj ET " for x, y, text in texts) + more).encode())
    writer.pages[0].replace_contents(stream)
    edit(writer)
    writer.write(out := io.BytesIO())
    return out.getvalue()


def test_a_pdf_table_keeps_its_empty_cells_whatever_the_order_of_drawing():
    cells = [(10, 90, "Entry"), (10, 80, "Shop"), (10, 70, "Club"), (60, 90, "Out"), (60, 80, "40"), (99, 90, "In")]
    rows = text_of(drawn(*cells, (99, 70, "40"))).splitlines()
    assert rows == ["| Entry | Out | In |", "| --- | --- | --- |", "| Shop | 40 |  |", "| Club |  | 40 |"]


def test_columns_of_running_text_are_read_in_turn():
    lines = [(x, 90 - 7 * at, f"and so it goes {x} {at}") for x in (10, 110) for at in range(6)]
    assert [line for line in text_of(drawn(*lines)).splitlines() if line] == [text for _, _, text in lines]


def test_a_hebrew_line_is_read_from_the_right():
    def edit(writer):
        names = [NumberObject(65), *(NameObject(f"/uni05D{at}") for at in range(4))]
        encoding = DictionaryObject({NameObject("/Differences"): ArrayObject(names)})
        widths = {"/FirstChar": NumberObject(32), "/Widths": ArrayObject([NumberObject(500)] * 40)}
        font = writer.pages[0]["/Resources"]["/Font"]["/F1"]
        font.update({NameObject(key): one for key, one in (widths | {"/Encoding": encoding}).items()})

    assert text_of(drawn((10, 90, "DC 204 BA"), edit=edit)) == "אב 204 גד"


def test_a_pdf_shows_struck_text_links_and_ticks():
    def edit(writer):
        writer.add_annotation(0, Link(rect=(9, 68, 40, 76), url="https://example.com"))
        box = {"/Subtype": NameObject("/Widget"), "/FT": NameObject("/Btn"), "/AS": NameObject("/Yes")}
        box |= {"/Rect": RectangleObject((10, 20, 16, 26)), "/T": TextStringObject("agreed")}
        writer.add_annotation(0, {NameObject(key): one for key, one in box.items()})

    data = drawn((10, 90, "90 75"), (10, 70, "Terms"), more="10 91.6 6.6 0.3 re f", edit=edit)
    assert text_of(data) == "~~90~~ 75\n\nTerms (https://example.com)\n\n[agreed: ☒]"


def test_a_page_without_text_is_marked_and_is_no_knowledge():
    data = drawn(more="0 0 99 99 re f")
    assert read(data).text == "[Page 1 has no text. It may be a scan.]"
    with pytest.raises(UsageError, match="has no text"):
        text_of(data)


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_a_pdf_with_an_empty_password_opens(algorithm):
    def edit(writer):
        writer.add_metadata({"/Author": "Ann"})
        writer.encrypt("", "owner", algorithm=algorithm)

    file = read(drawn((10, 90, "Statement"), edit=edit))
    assert (file.text, "Ann" in file.hidden, file.without_hidden.partly_read) == ("Statement", True, False)


def test_an_email_is_read_with_its_attachments():
    assert text_of(mail("Für Sie", {"a.docx": word("Thirty days"), "b.bin": b"\0\1\2"})).split("\n\n")[:6] == [
        "Subject: Kettle",
        "Für Sie",
        "[Attachment: a.docx]",
        "Thirty days",
        "[End of attachment]",
        "[Attachment, not read: b.bin is not a picture, a PDF, an Office or OpenDocument file, an email, a web page "
        "or text.]",
    ]


def test_a_help_page_loses_its_navigation_unless_it_is_short():
    head = '<!doctype html><title>Returns</title><link rel="canonical" href="https://example.com/r"><style>a{}</style>'
    page = head + '<nav><a href="/">Home</a></nav><h1>Returns</h1><p>{}'
    long = read_document("a", page.replace("<p>{}", "<p>" + "Thirty days. " * 40).encode())
    assert (long.title, long.url, long.text[:17]) == ("Returns", "https://example.com/r", "# Returns\n\nThirty")
    assert text_of(page.encode()).startswith("[Home](https://example.com/)")


def test_a_pages_tables_forms_and_old_prices_are_kept():
    page = (
        '<html><meta charset="windows-1250"><style>.was{text-decoration:line-through}</style><table>'
        "<tr><td rowspan=2>Łódź<td><span class=was>90</span>75<tr><td><input type=checkbox checked>Paid</table>"
    )
    assert text_of(page.encode("cp1250")) == "| Łódź | ~~90~~75 |\n| --- | --- |\n| (merged) | ☒ Paid |"
