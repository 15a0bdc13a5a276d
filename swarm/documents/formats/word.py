"""Rewriting as ordinary text what anydoc skips in a Word document."""

from xml.etree.ElementTree import Element, SubElement

from swarm.documents.formats.package import Package, every, is_on, space, tag, value, words
from swarm.documents.formats.reading import DELETED, INSERTED, LOWERED, RAISED, TICKS, Reading, comment

_CHANGES = {"ins": INSERTED, "moveTo": INSERTED, "del": DELETED, "moveFrom": DELETED}
_POSITIONS = {"superscript": RAISED, "subscript": LOWERED}
_WRAPPERS = ("sdt", "sdtContent", "customXml")
_SYMBOL_FONTS = {
    "Wingdings 2": {0x4F: "✗", 0x50: "✓", 0x51: "☒", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0xA3: "☐", 0x2A: "☐"},
    "Symbol": {0x6D: "µ", 0x57: "Ω", 0xA3: "≤", 0xB3: "≥", 0xB0: "°", 0xB1: "±", 0xB4: "×", 0x2D: "−", 0xD6: "√"},
}


def reveal(package: Package, reading: Reading) -> list[str]:
    main = next(iter(package.targets("", "officeDocument").values()), "word/document.xml")
    root = package.xml(main)
    editor = _Editor(package, space(root))
    if (body := root.find("{*}body")) is not None:
        body[:0] = _margins(package, editor, main, "header")
        body.extend(_margins(package, editor, main, "footer"))
    for name in (main, *package.named(r"word/(foot|end)notes\.xml")):
        editor.edit(package.xml(name))
    return [*(text.strip() for text in editor.comments.values()), *package.charts()]


def _margins(package: Package, editor: "_Editor", main: str, kind: str) -> list[Element]:
    """The content of each different header or footer, with its links and pictures made the body's own."""
    blocks, seen = list[Element](), set[str]()
    for name in package.named(rf"word/{kind}\d*\.xml"):
        part = package.xml(name)
        if (text := words(part)) in seen or not (text or list(every(part, "blip", "imagedata"))):
            continue
        seen.add(text)
        for link in package.links(name):
            SubElement(package.links(main), link.tag, link.attrib | {"Id": f"{name}{link.get('Id')}"})
        for element in part.iter():
            element.attrib |= {key: name + old for key, old in element.attrib.items() if "relationships}" in key}
        blocks += [editor.paragraph(f"[{kind.title()}]"), *part, editor.paragraph(f"[End of {kind}]")]
    return blocks


class _Editor:
    """`comments` holds those that no text has referred to yet."""

    def __init__(self, package: Package, namespace: str) -> None:
        self._w = namespace
        self._styles = {value(one, "styleId"): one for one in every(package.xml("word/styles.xml"), "style")}
        notes = every(package.xml("word/comments.xml"), "comment")
        self.comments = {value(one, "id"): comment(words(one), value(one, "author")) for one in notes}

    def paragraph(self, text: str) -> Element:
        (paragraph := Element(f"{self._w}p")).append(self._run(text))
        return paragraph

    def edit(self, parent: Element) -> None:
        parent[:] = [new for child in parent for new in self._edited(child)]

    def _edited(self, element: Element) -> list[Element]:
        name = element.tag.removeprefix(self._w)
        if name in ("rPr", "pPr", "trPr"):
            return [element]
        self.edit(element)
        if name in _WRAPPERS:  # anydoc loses a table's rows inside these.
            return [child for child in element if not tag(child).endswith("Pr")]
        if name in _CHANGES and len(element):
            return [self._run(_CHANGES[name][0]), *element, self._run(_CHANGES[name][1])]
        if name == "altChunk":
            return [self.paragraph("[Embedded document, not read]")]
        if name == "r":
            return self._edited_run(element)
        text = self._text_for(name, element)
        return [element] if text is None else [self._text(text)]

    def _edited_run(self, run: Element) -> list[Element]:
        if is_on(self._property(run, "vanish")):
            return []
        marks = _POSITIONS.get(value(self._property(run, "vertAlign")) or "")
        if marks and run.find(f"{self._w}t") is not None:
            return [self._run(marks[0]), run, self._run(marks[1])]
        if (box := run.find("{*}fldChar/{*}ffData/{*}checkBox")) is not None:
            state = box.find("{*}checked")
            return [self._run(TICKS[is_on(box.find("{*}default") if state is None else state)]), run]
        if (menu := run.find("{*}fldChar/{*}ffData/{*}ddList")) is not None:
            chosen = menu.findall("{*}listEntry")[int(value(menu.find("{*}result")) or 0) :][:1]
            return [*(self._run(value(entry) or "") for entry in chosen), run]
        return [run]

    def _text_for(self, name: str, element: Element) -> str | None:
        match name:
            case "delText":
                return element.text or ""
            case "object" | "pict" if element.find(f"{self._w}control") is not None:
                return "[Form control, not read]"
            case "noBreakHyphen":
                return "-"
            case "commentReference":
                return self.comments.pop(value(element, "id"), "")
            case "ruby":  # a word with its pronunciation above it
                return "".join(words(base) for base in every(element, "rubyBase"))
            case "sym":
                code = int(value(element, "char") or "FFFD", 16)
                return _SYMBOL_FONTS.get(value(element, "font") or "", {}).get(code & 0xFF, chr(code))
        return None

    def _property(self, run: Element, name: str) -> Element | None:
        own, style = run.find(f"{self._w}rPr/{self._w}{name}"), value(run.find(f"{self._w}rPr/{self._w}rStyle"))
        if own is None and style and style in self._styles:
            return self._styles[style].find(f"{self._w}rPr/{self._w}{name}")
        return own

    def _text(self, text: str) -> Element:
        element = Element(f"{self._w}t", {"xml:space": "preserve"})
        element.text = text
        return element

    def _run(self, text: str) -> Element:
        (run := Element(f"{self._w}r")).append(self._text(text))
        return run
