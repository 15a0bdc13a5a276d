"""Rewriting as ordinary text what anydoc skips in an RTF file."""

import re

from swarm.documents.formats.reading import DELETED, INSERTED, LOWERED, RAISED

_TOKEN = re.compile(rb"(?:\\\*\s*)?\\([a-z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)
_GROUPS = {b"annotation": (" [Comment: ", "]")} | {
    f"{kind}{side}".encode(): (rf"\pard [{kind.title()}]\par ", rf"\pard [End of {kind}]\par ")
    for kind in ("header", "footer")
    for side in ("", "l", "r", "f")
}
_STYLES = {b"super": RAISED, b"sub": LOWERED, b"deleted": DELETED, b"revised": INSERTED}
_ENDS_MARKS = (b"nosupersub", b"plain", b"pict", b"fldinst", b"objdata")
_PLAIN = ("", "")


def reveal(data: bytes) -> bytes:
    if re.search(rb"\\bin\d", data):  # Raw bytes follow, which are no tokens.
        return data
    out, marked = list[bytes](), _PLAIN
    groups = [("", _PLAIN)]  # what ends each open group, and the marks of its text
    for token in _TOKEN.finditer(data):
        text, word, (end, marks) = token[0], token[1], groups[-1]
        if text.strip(b"\r\n"):
            is_text = word == b"u" or text.startswith(b"\\'") or text[:1] not in b"\\{}"
            if (wanted := marks if is_text else _PLAIN) != marked:
                out.append(f"{marked[1]}{wanted[0]}".encode())
                marked = wanted
        if text == b"{":
            groups.append(("", marks))
        elif text == b"}" and len(groups) > 1:
            text = groups.pop()[0].encode() + text
        elif word in _GROUPS:
            text, groups[-1] = _GROUPS[word][0].encode(), (_GROUPS[word][1], _PLAIN)
        elif word in _STYLES or word in _ENDS_MARKS:
            groups[-1] = (end, _PLAIN if token[2] == b"0" else _STYLES.get(word, _PLAIN))
        out.append(text)
    return b"".join(out)
