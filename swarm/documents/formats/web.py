"""A web page's words, title and address. Nothing that it refers to is fetched."""

import base64
import html
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from swarm.documents.formats.reading import MERGED, TICKS, Reading, one_line, paragraphs, table
from swarm.documents.readers import MEDIA_TYPES, Document

_UNSEEN = "head, script, style, template, datalist, annotation, input[type=hidden i], input[type=password i]"
_NAVIGATION = re.compile(r"\b(nav|navbar|navigation|menu|breadcrumbs?|sidebar|aside|toc|header|footer|banner)\b")
_SITE_MARGINS = "header, footer, nav, [role=banner], [role=contentinfo], [role=navigation]"
_SHORT_PAGE = 300  # characters
_INLINE_PICTURE = re.compile(r"data:image/(?!svg)[\w.+-]+;base64,([\w+/=\s]*)")


def read_page(reading: Reading, data: bytes, guessed: str) -> Document:
    """`guessed` is the text in the encoding that it seems to have. A page saved anew as UTF-8 may declare another."""
    declared = EncodingDetector.find_declared_encoding(data, is_html=True) or ""
    for encoding in ("utf-8-sig", declared.replace("iso-8859-1", "cp1252")):
        with suppress(LookupError, ValueError):
            if b"\0" not in data and not encoding.startswith("utf-16"):
                return read_html(reading, data.decode(encoding), navigation=False)
    return read_html(reading, guessed, navigation=False)


def read_html(reading: Reading, source: str, navigation: bool = True) -> Document:
    page = BeautifulSoup(source, "html5lib")
    if reading.whole:
        reading.hidden += [html.unescape(_INLINE_PICTURE.sub("", source)), page.get_text()]
    named = page.select_one("head title") or page.select_one("h1")
    title, url = one_line(named.get_text()) if named else "", _address(page, source)
    _mark_struck(page)
    for element in page.select(_UNSEEN):
        element.extract()
    if not navigation:
        _drop_navigation(page)
    options: dict[str, Any] = {
        "escape_asterisks": False,
        "escape_underscores": False,
        "heading_style": "atx",
        "bullets": "-",
    }
    writer = _Writer(
        sup_symbol="<sup>", sub_symbol="<sub>", wrap=True, wrap_width=None, strip=["b", "strong", "i", "em"], **options
    )
    writer.reading, writer.url = reading, url
    text = re.sub(r"\n\s*\n", "\n\n", writer.convert_soup(page)).strip()
    return Document(text, title, url, MEDIA_TYPES["html"])


def _address(page: BeautifulSoup, source: str) -> str:
    named = [one["href"] for one in page.select("link[rel~=canonical i][href]")]
    named += [one["content"] for one in page.select("meta[property='og:url'][content]")]
    named += re.findall(r"<!-- saved from url=\(\d+\)(\S+)", source[:1000])
    return next((url for one in named if re.match(r"https?://", url := str(one).strip(), re.IGNORECASE)), "")


def _mark_struck(page: BeautifulSoup) -> None:
    """Shops strike an old price out with a style."""
    rules = (rule.rpartition("{") for style in page.select("style") for rule in style.decode_contents().split("}"))
    selectors = [selector.rpartition("{")[2] for selector, _, settings in rules if "line-through" in settings]
    for selector in ["strike, [style*=line-through]", *selectors]:
        with suppress(Exception):  # A selector may be of a kind that only browsers know.
            for element in page.select(selector):
                if element.name in ("span", "strike", "font", "b", "i", "em", "strong", "small"):
                    element.name = "s"
                elif element.name not in ("s", "del") and len(element.contents) == 1:
                    element.contents[0].wrap(page.new_tag("s"))


def _drop_navigation(page: BeautifulSoup) -> None:
    """Menus are known by their name together with their share of links. A short page keeps every word."""
    if _length(page) < _SHORT_PAGE:
        return
    main = page.select_one("main, [role=main], article")
    if main and _length(main) >= _SHORT_PAGE:
        for margin in page.select(_SITE_MARGINS):
            if not (margin.css.closest("main, [role=main], article") or margin.select("h1, main, article")):
                margin.extract()
    for element in page.select("nav, aside, header, footer, div, ul, ol, section"):
        names = " ".join([element.name, *(str(element.get(key, "")) for key in ("role", "id", "class"))])
        if _NAVIGATION.search(names.lower().replace("_", " ")) and not element.select("h1, main, article"):
            length = _length(element)
            if sum(map(_length, element.select("a"))) > 0.7 * length and length < _length(page):
                element.extract()


def _length(element: Tag) -> int:
    return sum(map(len, element.stripped_strings))


class _Writer(MarkdownConverter):
    """markdownify calls convert_NAME for each element, with the text of its children."""

    reading: Reading
    url: str

    def convert_a(self, el: Tag, text: str, parent_tags: Any) -> str:
        target = str(el.get("href", "")).strip()
        if not (text.strip() and target) or target.lower().startswith(("#", "javascript:", "data:")):
            return text
        with suppress(ValueError):
            target = urljoin(self.url, target)
        return text.replace(text.strip(), f"[{one_line(text)}]({target})")

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        data, source, description = b"", str(el.get("src", "")), str(el.get("alt", ""))
        if inline := _INLINE_PICTURE.match(source):
            with suppress(ValueError):
                data = base64.b64decode(inline[1])
        is_ornament = el.get("alt") == "" or el.get("width") in ("0", "1") or source.startswith("cid:")
        return "" if is_ornament and not (data or description) else self.reading.picture(data, description)

    def convert_input(self, el: Tag, text: str, parent_tags: Any) -> str:
        if str(el.get("type")).lower() in ("checkbox", "radio"):
            return f"{TICKS[el.has_attr('checked')]} "
        return f" [{el['value']}] " if el.get("value") else ""

    def convert_select(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f" [{', '.join(one.get_text() for one in el.select('option[selected]') or el.select('option')[:1])}] "

    def convert_mfrac(self, el: Tag, text: str, parent_tags: Any) -> str:
        parts = [self.process_tag(part, parent_tags) for part in el.find_all(True, recursive=False)]
        return {"mfrac": "/", "msup": "^", "msub": "_"}[el.name].join(f"({part.strip()})" for part in parts)

    convert_msup = convert_msub = convert_mfrac

    def convert_iframe(self, el: Tag, text: str, parent_tags: Any) -> str:
        return "\n\n[Embedded object, not read]\n\n"

    convert_object = convert_embed = convert_canvas = convert_iframe

    def convert_button(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f" {text} "

    convert_label = convert_button

    def convert_summary(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n\n{text}\n\n"

    convert_header = convert_footer = convert_nav = convert_aside = convert_main = convert_summary
    convert_address = convert_details = convert_legend = convert_form = convert_center = convert_summary

    def process_tag(self, node: Tag, parent_tags: Any = None) -> str:
        if node.name == "table":
            return self._table(node)
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]  # Its type stubs leave this out.

    def _table(self, element: Tag) -> str:
        """markdownify moves cells that follow a merged one. A table that holds tables only lays the page out."""
        rows = element.select(":scope > * > tr")
        grid: list[dict[int, str]] = [{} for _ in rows]
        for at, row in enumerate(rows):
            column = 0
            for cell in row.find_all(("td", "th"), recursive=False):
                while column in grid[at]:
                    column += 1
                for covered in grid[at : at + _span(cell, "rowspan")]:
                    covered.update(dict.fromkeys(range(column, column + _span(cell, "colspan")), MERGED))
                cell.name = "div"
                grid[at][column] = self.process_tag(cell, set()).strip()
        cells = [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in grid]
        texts = [one.get_text() for one in element.find_all("caption", recursive=False)]
        texts += [cell for row in cells for cell in row if cell != MERGED] if element.find("table") else [table(cells)]
        return f"\n\n{paragraphs(texts)}\n\n"


def _span(cell: Tag, name: str) -> int:
    given = str(cell.get(name, "")).strip()
    return min(max(int(given), 1), 1000) if given.isdecimal() else 1
