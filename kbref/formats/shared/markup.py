"""XML with the place of each element in its bytes, so that a part can change and the rest stay as it is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from kbref.errors import InputError

# What to put in place of the bytes from a start to an end.
Splice = tuple[int, int, bytes]
_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")


@dataclass(eq=False)
class Element:
    """`name` and the attributes' names are without any prefix. The contents lie from `opened` to `closing`."""

    name: str
    prefix: str
    attributes: dict[str, str]
    line: int
    start: int
    opened: int
    closing: int = 0
    end: int = 0
    text: str = ""
    children: list["Element"] = field(default_factory=list)

    def all(self, name: str) -> list["Element"]:
        return [child for child in self.children if child.name == name]

    def find(self, *path: str) -> "Element | None":
        first = next((child for child in self.children if child.name == path[0]), None)
        return first.find(*path[1:]) if first and path[1:] else first

    def below(self) -> Iterator["Element"]:
        """Itself and all within it, in the order of the file."""
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)

    def get(self, attribute: str) -> str:
        return self.attributes.get(attribute, "")


@dataclass(frozen=True)
class Markup:
    content: bytes
    root: Element
    encoding: str

    @staticmethod
    def parse(content: bytes, name: str) -> "Markup":
        """A document type is refused, since only that can declare an entity or name another file."""
        parser, stack, encodings = expat.ParserCreate(), [Element("", "", {}, 0, 0, 0)], ["utf-8"]

        def opened(tag: str, attributes: dict[str, str]) -> None:
            found, (prefix, colon, local) = _TAG.match(content, parser.CurrentByteIndex), tag.rpartition(":")
            assert found
            named = {key.rpartition(":")[2]: value for key, value in attributes.items()} | attributes
            element = Element(local, prefix + colon, named, parser.CurrentLineNumber, found.start(), found.end())
            stack[-1].children.append(element)
            stack.append(element)

        def closed(_: str) -> None:
            element = stack.pop()
            is_empty = content[element.opened - 2 : element.opened] == b"/>"
            element.closing = element.opened if is_empty else parser.CurrentByteIndex
            element.end = element.opened if is_empty else content.index(b">", element.closing) + 1

        def text(part: str) -> None:
            stack[-1].text += part

        def refuse(*_: object) -> None:
            raise InputError(f"{name}:{parser.CurrentLineNumber}: remove the DOCTYPE, as kbref reads no entities")

        if b"\0" in content[:4]:
            raise InputError(f"{name}: save the file as UTF-8")
        parser.buffer_text, parser.StartDoctypeDeclHandler = True, refuse
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = opened, closed, text
        parser.XmlDeclHandler = lambda _, encoding, __: encodings.append(encoding or "utf-8")
        try:
            parser.Parse(content, True)
        except expat.ExpatError as error:
            raise InputError(f"{name}:{error.lineno}: this is not XML: {expat.ErrorString(error.code)}") from None
        except (LookupError, ValueError) as error:
            raise (error if isinstance(error, InputError) else InputError(f"{name}: {error}")) from None
        return Markup(content, stack[0].children[0], encodings[-1])

    def source(self, element: Element, splices: Iterable[Splice] = ()) -> bytes:
        """The element's bytes, with any changes within it."""
        moved = [(start - element.start, end - element.start, new) for start, end, new in splices]
        return spliced(self.content[element.start : element.end], moved)

    def encoded(self, text: str) -> bytes:
        return text.encode(self.encoding, "xmlcharrefreplace")

    def with_contents(self, element: Element, contents: bytes) -> Splice:
        if element.end > element.opened:
            return element.opened, element.closing, contents
        start = element.start + len(self.content[element.start : element.opened - 2].rstrip())
        return start, element.end, b">" + contents + self.encoded(f"</{element.prefix}{element.name}>")

    def with_attribute(self, element: Element, name: str, value: str | None) -> Splice:
        """None removes it."""
        wanted = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")
        new = b"" if value is None else self.encoded(f' {name}="{escaped(value, True)}"')
        end = element.start + 1 + len(self.encoded(element.prefix + element.name))
        for found in wanted.finditer(self.content, element.start, element.opened):
            if found[1] == name.encode():
                return found.start(1) - 1 if new == b"" else found.start(1), found.end(), new.lstrip()
            end = found.end()
        return end, end, new

    def indent(self, element: Element) -> bytes:
        """The white space before it, from the last line break on."""
        before = self.content[max(0, element.start - 400) : element.start]
        found = re.search(rb"(\r?\n)?[ \t]*\Z", before)
        return found[0] if found else b""

    def without(self, element: Element) -> Splice:
        return element.start - len(self.indent(element)), element.end, b""


def escaped(text: str, is_attribute: bool = False) -> str:
    if found := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", text):
        raise InputError(f"XML cannot hold the character {found[0]!r} of {text[:60]!r}")
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")
    return text.replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;") if is_attribute else text


def spliced(content: bytes, splices: Iterable[Splice]) -> bytes:
    """Those at one place keep their order."""
    pieces, done = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [content[done:start], new]
        done = max(done, end)
    return b"".join([*pieces, content[done:]])
