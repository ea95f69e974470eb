"""Reading a report back."""

from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path


class Read(HTMLParser):
    """A page as Python's own parser sees it."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.targets = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)
        self.verdict = self.text[self.text.find("\nVerdict\n") :].partition("\nTables\n")[0]
        self.images = [b64decode(t.partition(",")[2]) for t in self.targets if t.startswith("data:image/png;base64,")]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))
        self.targets += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data] * bool(data.strip())
