"""The files and folders that a web server's index page lists."""

from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.targets += [value for name, value in attrs if name == "href" and value]


def linked_names(url: str, page: bytes) -> list[str]:
    """What the page of the folder at `url` links to within that folder. A folder's name ends in a slash."""
    links, base = _Links(), urlsplit(url)
    links.feed(page.decode(errors="replace"))
    folder, names = unquote(base.path), set()
    for target in links.targets:
        link = urlsplit(urljoin(url, target))
        if link.hostname == base.hostname and (path := unquote(link.path)).startswith(folder):
            names.add("".join(path.removeprefix(folder).partition("/")[:2]))
    return sorted(names - {"", "/", "./", "../"})
