"""HTK's conventions for names: quoting, patterns, masks, contexts and order."""

import re
from functools import lru_cache

from htkav.utils.files import decode_text, encode_text

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)

# A quote that is not closed at the end of a word is a literal character, as in 'em.
_FIELD = re.compile(
    r"""(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)')(?!\S)|((?:\\.|\S)+)""", re.ASCII
)
_UNQUOTED_FIELD = re.compile(r"\S+", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.DOTALL)
_SAFE_NAME = re.compile(r"[A-Za-z_!*/<][!#-\[\]-~]*")


class Quoted(str):
    """A field that was quoted, and so is never a number or a keyword."""

    __slots__ = ()


def unescape_name(text: str) -> str:
    """Decode backslash escapes: three octal digits are a byte; any other character is literal."""
    if "\\" not in text:
        return text
    return decode_text(
        _ESCAPE.sub(lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1], encode_text(text))
    )


def split_fields(line: str) -> list[str]:
    """Split a line into HTK strings."""
    if "'" not in line and "\\" not in line:
        if '"' not in line:
            return line.split() if line.isascii() else _UNQUOTED_FIELD.findall(line)
        if line[0] == line[-1] == '"' and line.count('"') == 2:
            return [Quoted(line[1:-1])]
    return [
        Quoted(unescape_name(double_quoted or single_quoted))
        if not unquoted
        else unescape_name(unquoted)
        for double_quoted, single_quoted, unquoted in _FIELD.findall(line)
    ]


def is_number(field: str) -> bool:
    """Return whether a field from `split_fields` is an unquoted number."""
    return not isinstance(field, Quoted) and NUMBER.fullmatch(field) is not None


def quote_name(name: str, *, quote: str = "", octal: bool = False) -> str:
    """Quote and escape `name` so that `split_fields` restores it.

    Args:
        name: The name to write.
        quote: The quote character. By default, quotes are added only if necessary.
        octal: Whether to escape bytes outside printable ASCII, as HTK's tools do.
    """
    if _SAFE_NAME.fullmatch(name) and quote != "'" and name != "///":
        return quote + name + quote
    if not quote and (name[:1] in "'\"" or name in (".", "///") or " " in name or is_number(name)):
        quote = "'" if name.startswith('"') else '"'
    text = name.replace("\\", "\\\\")
    if quote:
        text = text.replace(quote, "\\" + quote)
    text = re.sub(
        r"[^ -~]" if octal else r"[\0-\x1f]",
        lambda match: "".join(f"\\{byte:03o}" for byte in encode_text(match[0])),
        text,
    )
    return quote + text + quote


@lru_cache(maxsize=4096)
def compile_wildcard(*patterns: str) -> re.Pattern[str]:
    """Compile alternatives in which `*` is any text and `?` any character. Use `fullmatch`."""
    texts = (re.escape(re.sub(r"\*+", "*", pattern)) for pattern in patterns)
    return re.compile("|".join(t.replace(r"\*", ".*").replace(r"\?", ".") for t in texts))


def match_mask(mask: str, name: str) -> re.Match[str] | None:
    """Match `name` against a mask, with one group for each `%`."""
    return re.fullmatch(
        compile_wildcard(mask).pattern.replace(".*", ".*?").replace("%", "(.)"), name
    )


def apply_mask(mask: str, name: str) -> str | None:
    """Return the characters of `name` that the `%` signs capture, or None on a mismatch."""
    match = match_mask(mask, name)
    return "".join(match.groups()) if match else None


def split_context(name: str) -> tuple[str | None, str, str | None]:
    """Split `left-phone+right`, in which both contexts are optional."""
    left, dash, rest = name.partition("-")
    if not (dash and left and rest):
        left = ""
        rest = name
    phone, plus, right = rest.rpartition("+")
    if not (plus and phone and right):
        phone = rest
        right = ""
    return left or None, phone, right or None


def join_context(left: str | None, phone: str, right: str | None) -> str:
    """Return `left-phone+right`: the inverse of `split_context`."""
    return (f"{left}-" if left else "") + phone + (f"+{right}" if right else "")


def get_base_phone(name: str) -> str:
    """Return `name` without its left and right contexts."""
    return split_context(name)[1]


def compute_name_hash(name: str) -> int:
    """Return the hash that determines HTK's iteration order of models and macros."""
    key = 0
    for byte in encode_text(name):
        key = (31 * key + (byte - 256 if byte > 127 else byte)) & 0xFFFFFFFF
    return key % 250007
