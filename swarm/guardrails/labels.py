"""Finding a number's label, such as "phone" or "order": in the words before it, or in the heading of its column."""

import csv
import re
from bisect import bisect_right
from functools import cached_property
from typing import Literal, NamedTuple

Kind = Literal["phone", "card", "reference", "amount"]

_WORDS: dict[Kind, str] = {
    "phone": r"\w*phones?|phoned|phonenumber|tel|tél|tlf|tfno|ph|t[eé]l[eé]fon\w*|telefoon\w*|mobiles?|mob|mobil"
    r"|mobiel|mobilnummer|cell|cel|celular|cellulare|m[oó]vil|telemóvel|portable|handy|handynummer|rufnummer|landline"
    r"|fax|whatsapp|sms|call|callback|ring|dial|text|reach|contact|hotline|msisdn|(?:my|our|his|her|their) number"
    r"|mon numéro|mi número|meine nummer|anrufen|ruf|rufen|erreichbar|r?appele[zr]|appelle|ll[aá]ma\w*|chiama\w*"
    r"|ligue|bel|тел|телефон\w*|电话|電話|手机|手機|携帯|전화|휴대폰|هاتف",
    "card": r"\w*cards?|cardnumber|cc|pan|visa|amex|maestro|\w*karte|\w*kartennummer|carte|tarjeta|carta|cartão"
    r"|карт[аыу]|卡|カード|카드",
    "reference": r"orders?|invoices?|tracking|parcel|shipment|awb|ref|reference|booking|reservation|confirmation|ticket"
    r"|case|claim|policy|serial|imei|isbn|ean|upc|gtin|barcode|sku|item|part|product|article|model|ids?|po|receipt"
    r"|transaction|timestamp|epoch|version|zip|postcode|vat|bestell\w*|auftrag\w*|rechnung\w*|kundennummer|sendung\w*"
    r"|commande|facture|pedido|factura|ordine|fattura|заказ\w*|订单|訂單|注文|주문",
    "amount": r"amount|total|sum|price|costs?|budget|balance|revenue|salary|population|quantity|qty|count|between|range"
    r"|pages|refund|account|acct|routing|iban|code|date|time|created|updated|betrag|preis|montant|prix|precio|importe",
}
# Chinese, Japanese and Korean put no space around a word.
_LETTER = r"[^\W\d_\u2e80-\U0010ffff]"
_CUE = re.compile(
    rf"(?<!{_LETTER})(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _WORDS.items())})(?!{_LETTER})".replace(
        r"\w*", f"{_LETTER}{{0,12}}"
    )
)
_FILLER = (
    r"[\s:=#№'\"(*|-]|\b(?:numbers?|nummer|num[eé]ro|número|is|was|are|of|me|us|him|her|them|back|on|at|to|ist|lautet"
    r"|mich|uns|unter|an|est|moi|le|au|es|al|il|è|é|op|номер)\b|\b(?:no|nr|num|n°|nº)\b\.?|[号號码碼是为は番는은번호]"
)
_NEXT_TO = re.compile(rf"(?:\.(?!\s[^\d+(]))?(?:{_FILLER})*+")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LINE_OF_WORDS = re.compile(r"^(?![^\n]*\d{3})[^\n]{2,2000}$", re.MULTILINE)
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n])"(?:[^"]|""){0,2000}+"(?![^,;\t\r\n])')
_NO_LETTERS = re.compile(r"[\W\d]*")
_LAST_SENTENCE = re.compile(r"[^.!?\n]*\W*\Z")
REACH, _LONGEST_ROW = 64, 4000


class Label(NamedTuple):
    """A label is `sure` if it stands right before the figure or heads its column, and not just some words away."""

    kind: Kind | None = None
    sure: bool = False


class _Heading(NamedTuple):
    """A table's heading row, which applies to the text from `start` to `end`."""

    start: int
    end: int
    delimiter: str
    kinds: list[Kind | None]


class Labels:
    """`question` is the message that the text answers. It gives unlabelled figures a label that is not `sure`."""

    def __init__(self, text: str, question: str = "") -> None:
        self.text = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), text)  # so that a row is one line
        sentence = _LAST_SENTENCE.search(question[-200:]) if len(text) <= REACH else None
        asked = _kinds(sentence[0]) if sentence else []
        self._asked = Label(next((kind for kind in _WORDS if kind in asked), None))

    def at(self, start: int) -> Label:
        column = self._column(start)
        before = self.text[max(start - REACH, 0) : start]
        if column is not None:  # other cells say nothing of this one
            before = before.rpartition("\n")[2].rpartition(column[0])[2]
        label = _label_in(before) if any(map(str.isalpha, before)) else Label()
        if label.sure or not (column and column[1]):
            return label if label.kind else self._asked
        return Label(column[1], column[2] and not any(map(str.isalpha, before)))

    def _column(self, start: int) -> tuple[str, Kind | None, bool] | None:
        """If this position is in a table: its delimiter, the label of the column, and whether the label is sure."""
        if not (at := bisect_right(self._headings, start, key=lambda one: one.start)):
            return None
        _, end, delimiter, kinds = self._headings[at - 1]
        if start >= end or (line := self.text.rfind("\n", max(start - _LONGEST_ROW, 0), start)) < 0:
            return None
        before, rest = self.text[line + 1 : start], self.text[start : start + _LONGEST_ROW].partition("\n")[0]
        if len(kinds) == 1:
            return None if any(map(str.isalpha, rest)) else (delimiter, kinds[0], True)
        if len(_cells(before + rest, delimiter)) != len(kinds):
            return None
        kind = kinds[max(len(_cells(before, delimiter)) - 1, 0)]
        # Two lines of prose with a comma in each look like a table too, and must not keep a number from being redacted.
        return delimiter, kind, kind in ("phone", "card") or len(kinds) > 2 or not before.endswith(" ")

    @cached_property
    def _headings(self) -> list[_Heading]:
        found: list[_Heading] = []
        for line in _LINE_OF_WORDS.finditer(self.text):
            delimiter = max("\t;|,", key=line[0].count)
            cells = _cells(line[0], delimiter)
            if any(len(cell.split()) > 4 for cell in cells) or self.text[line.end() : line.end() + 1] != "\n":
                continue
            kinds = [next(reversed(_kinds(cell)), None) for cell in cells]  # "contact id" is an id
            # A row without figures is no new heading, unless the old one was only a title.
            same_table = found and len(found[-1].kinds) == len(kinds) > 1 and self.text[line.start() - 2] != "\n"
            if any(kinds) and not (same_table and kinds.count(None) >= found[-1].kinds.count(None)):
                figures = _NO_LETTERS.match(self.text, line.end()) if len(kinds) == 1 else None
                found.append(_Heading(line.end(), figures.end() if figures else len(self.text), delimiter, kinds))
        return found


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.replace("\r", "")], delimiter=delimiter)) if '"' in line else line.split(delimiter)


def _as_words(text: str) -> str:
    return _CAMEL.sub(" ", text.replace("WhatsApp", "whatsapp")).replace("_", " ").lower()


def _kinds(text: str) -> list[Kind]:
    return [_kind_of(cue) for cue in _CUE.finditer(_as_words(text))]


def _kind_of(cue: re.Match[str]) -> Kind:
    return next(kind for kind in _WORDS if cue[kind])


def _label_in(before: str) -> Label:
    words = _as_words(before)
    if not (cues := list(_CUE.finditer(words))):
        return Label()
    kind, between = _kind_of(cues[-1]), words[cues[-1].end() :]
    if _NEXT_TO.fullmatch(between):
        return Label(kind, True)
    is_near = len(re.findall(r"[^\W\d]+", between)) <= 5
    return Label(kind) if is_near and (kind in ("phone", "card") or not _SENTENCE_END.search(between)) else Label()
