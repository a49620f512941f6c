"""Users' names as text: in a terminal, and in a notebook."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence

# A password may hold a slash, as AWS keys do; `host:8080/a@b` holds none. A Path makes one slash of the two.
URL_USER = re.compile(r"(?:(?<=://)|(?<=\w\w:/)(?!/))(?:[^/\s]*|[^/@:\s]*:(?!\d+/)[^@\s]*)@")
_URL_QUERY = re.compile(r"""(\w\w:/[^?\s]*)\?[^\s'"]+""")


class Html(str):
    """Markup of our own making, which `html_table` does not escape."""


def printable(value: object, limit: int | None = None) -> str:
    """One line, with whatever a terminal would obey spelt out, as in `\\x1b`. Cut to `limit` characters."""
    text = str(value)
    if limit is not None and len(text) > limit:
        text = f"{text[: limit - 3]}..."
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or unicodedata.category(letter) == "Zs" else ascii(letter)[1:-1]
        for letter in text
    )


def without_credentials(text: str) -> str:
    """`text`, with each address in it cut down to what names the file: no user, password or query."""
    return _URL_QUERY.sub(r"\1", URL_USER.sub("", text))


def safe_message(text: str) -> str:
    """The lines of an error's message, with no credentials and nothing that a terminal would obey."""
    return "\n".join(map(printable, without_credentials(text).split("\n")))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def html_table(rows: Iterable[Sequence[object]], header: Sequence[object] = ()) -> str:
    """The first cell of each row is its heading."""

    def cell(tag: str, value: object) -> str:
        content = value if isinstance(value, Html) else html.escape(printable(value))
        return f'<{tag} style="text-align:left">{content}</{tag}>'

    lines = ["".join(cell("th", title) for title in header)] if header else []
    lines += [cell("th", row[0]) + "".join(cell("td", value) for value in row[1:]) for row in rows]
    # These classes stop notebooks from setting what lies between two dollar signs as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'
