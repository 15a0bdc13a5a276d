"""The ZIP archive of XML parts that an Office or OpenDocument file is."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from swarm.documents.formats.reading import Reading, one_line
from swarm.documents.workers import Unreadable

MAX_UNPACKED_BYTES = 50_000_000
_MAX_TAGS, _MAX_NESTING = 650_000, 256
_NO_TEXT = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?|[ew]mf|wdp|odttf)$|/printerSettings/|/$", re.IGNORECASE)
_RUNS = {"t", "delText", "instrText", "r", "ins", "del", "span", "a"}  # One word may be split over several of these.
_MARKUP = re.compile(r"[\w-]{0,10}|https?://(schemas\.|purl\.org/|www\.w3\.org/|ns\.adobe\.com/)\S*", re.ASCII)
_WRITER_PREFIXES = re.compile(r"|ns\d+|xml|html|rdf|wsdl|xsi?|dc")  # ElementTree declares these itself.


class Package:
    """Changes to the trees that `xml` returns are in what `saved` returns."""

    def __init__(self, data: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise Unreadable(f"unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB")
            self._entries = [(part.filename, archive.read(part)) for part in archive.infolist()]
            self._comment = archive.comment.decode(errors="replace")
        self.parts, self._trees = dict(self._entries), dict[str, Element]()
        if any(name.endswith(".xml") and content.count(b"<") > _MAX_TAGS for name, content in self._entries):
            raise Unreadable("is too large to read. Send a part of it, or save a sheet as CSV")
        if b"encryption-data" in self.parts.get("META-INF/manifest.xml", b""):
            raise Unreadable("is encrypted. Save a copy without the password")

    def named(self, pattern: str) -> list[str]:
        return sorted((name for name in self.parts if re.fullmatch(pattern, name)), key=lambda name: (len(name), name))

    def xml(self, name: str) -> Element:
        """An empty element stands for a missing part."""
        if name not in self._trees:
            self._trees[name] = _parse(self.parts[name]) if name in self.parts else Element("missing")
        return self._trees[name]

    def links(self, name: str) -> Element:
        folder, file = posixpath.split(name)
        return self.xml(posixpath.join(folder, "_rels", f"{file}.rels"))

    def targets(self, name: str, kind: str) -> dict[str, str]:
        """The parts or addresses of this kind that a part refers to, by the reference's id."""
        found = {}
        for link in self.links(name):
            if link.get("Type", "").endswith(f"/{kind}"):
                target = link.get("Target", "")
                path = posixpath.normpath(posixpath.join(posixpath.dirname(name), target)).lstrip("/")
                found[link.get("Id", "")] = target if link.get("TargetMode") == "External" else path
        return found

    def title(self) -> str:
        parts = self.named(r"docProps/core\.xml|meta\.xml")
        return next((words(title) for name in parts for title in every(self.xml(name), "title")), "")

    def charts(self) -> list[str]:
        titles = (next(every(self.xml(name), "title"), None) for name in self.named(r"\w+/charts/chart(Ex)?\d*\.xml"))
        return [f"[Chart, not shown: {(title is not None and words(title)) or 'no title'}]" for title in titles]

    def saved(self) -> bytes:
        with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
            for name, content in self.parts.items():
                tree = self._trees.pop(name, None)
                archive.writestr(name, content if tree is None else ElementTree.tostring(tree, "utf-8"))
        return out.getvalue()

    def hide_all(self, reading: Reading) -> None:
        """Give guardrails the text of every part, whether or not anything refers to it."""
        reading.hidden += [self._comment, *self.parts]
        for name, content in self._entries:
            if name.endswith((".xml", ".rels", ".vml", ".rdf", "html")) and content:
                with reading.or_partly():
                    _hide_xml(content, reading.hidden)
            elif content and not _NO_TEXT.search(name):
                reading.hide_file(name, content)


def tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def space(element: Element) -> str:
    """The namespace in braces, which differs between the strict and the usual form of a format."""
    return element.tag.removesuffix(tag(element))


def value(element: Element | None, name: str = "val") -> str | None:
    """An attribute, in whatever namespace."""
    attributes = {} if element is None else element.attrib
    return next((text for key, text in attributes.items() if key.rpartition("}")[2] == name), None)


def is_on(element: Element | None) -> bool:
    return element is not None and value(element) not in ("0", "false", "off")


def every(root: Element, *tags: str) -> Iterator[Element]:
    """The tree may be changed meanwhile."""
    endings = tuple(f"}}{name}" for name in tags)
    return iter([element for element in root.iter() if element.tag.endswith(endings) or element.tag in tags])


def words(root: Element) -> str:
    return one_line(" ".join("".join(one.itertext()) for one in list(every(root, "p")) or [root]))


def _parse(xml: bytes) -> Element:
    depth, prefixes = 0, {}
    for event, item in ElementTree.iterparse(io.BytesIO(xml), ("start", "end", "start-ns")):
        if event == "start-ns":
            prefixes[item[0]] = item[1]
        elif (depth := depth + (1 if event == "start" else -1)) > _MAX_NESTING:
            raise Unreadable(f"is damaged: it is nested more than {_MAX_NESTING} deep")
    root: Element = item
    # Attributes' values name prefixes too, as in Requires="wps".
    root.attrib |= {f"xmlns:{name}": uri for name, uri in prefixes.items() if not _WRITER_PREFIXES.fullmatch(name)}
    return root


def _hide_xml(xml: bytes, hidden: list[str]) -> None:
    pieces, inside = list[str](), list[str]()

    def start(name: str, attributes: dict[str, str]) -> None:
        inside.append(name.rpartition(":")[2])
        if len(inside) > _MAX_NESTING:
            raise Unreadable("is nested too deep")
        hidden.extend(text for text in attributes.values() if not _MARKUP.fullmatch(text))

    def end(_: str) -> None:
        if (name := inside.pop()) == "p" or (name not in _RUNS and "r" not in inside):
            pieces.append("\n")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, pieces.append
    parser.CommentHandler = hidden.append
    parser.Parse(xml, True)
    hidden.append("".join(pieces))
