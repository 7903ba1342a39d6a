"""Reading a page as a browser would."""

import json
from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            if isinstance(child, Element):
                yield from child.walk()

    def all(self, *tags):
        return [one for one in self.walk() if one.tag in tags]

    def __getitem__(self, wanted):
        return next((one for one in self.walk() if one.attributes.get("id") == wanted), None)

    @property
    def text(self):
        pieces = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(pieces).split())

    @property
    def rows(self):
        return [[cell.text for cell in row.all("th", "td")] for row in self.all("tr")]


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag not in ("meta", "link", "br"):
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parsed(text):
    parser = Parser()
    parser.feed(text)
    [root] = parser.open
    return root


def figures(found):
    return json.loads(found["figures"].children[0])
