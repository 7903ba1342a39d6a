"""Reads specs from YAML or JSON files, remembering the line of every key."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from gpupool.domain.errors import FieldPath, InvalidInput, PoolError
from gpupool.domain.specs.parsing import Spec, parse_spec

MAX_FILE_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000
MAX_CHARACTERS = 1024 * 1024
"""Both are counted for each document, after aliases are expanded."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True, slots=True)
class Document:
    content: object
    source: str
    folder: Path
    lines: dict[FieldPath, int]


@dataclass(frozen=True, slots=True)
class WrittenSpec:
    spec: Spec
    source: str
    folder: Path
    """What a relative `workdir` is relative to."""
    lines: dict[FieldPath, int]

    @contextmanager
    def located(self) -> Iterator[None]:
        """Adds file and line to a refusal of this spec."""
        with located(self.source, self.lines):
            yield


def read_specs(path: Path) -> list[WrittenSpec]:
    """Every document of a file, or of standard input for `-`. All are valid, or none is returned."""
    specs = []
    for one in read_documents(path):
        with located(one.source, one.lines):
            specs.append(WrittenSpec(parse_spec(one.content), one.source, one.folder, one.lines))
    return specs


def read_documents(path: Path) -> list[Document]:
    piped = str(path) == "-"
    source = "<stdin>" if piped else str(path)
    folder = Path.cwd() if piped else path.absolute().parent
    documents = []
    for root in _compose(_decode(_read(path, piped), source), source):
        builder = _DocumentBuilder(source)
        if (content := builder.build(root, ())) is not None:
            documents.append(Document(content, source, folder, builder.lines))
    if not documents:
        raise InvalidInput(f"{source}:1: the file is empty. A spec begins with `kind:`")
    return documents


@contextmanager
def located(source: str, lines: dict[FieldPath, int]) -> Iterator[None]:
    try:
        yield
    except PoolError as error:
        if error.field or isinstance(error, InvalidInput):
            path = error.field
            while path not in lines:
                path = path[:-1]
            raise type(error)(f"{source}:{lines[path]}: {error.message}", error.field) from None
        raise


def _read(path: Path, piped: bool) -> bytes:
    try:
        if piped:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot read it: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"{path}: a spec file may have at most {MAX_FILE_BYTES // 1024} KiB")
    return data


def _decode(data: bytes, source: str) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{source}:{line}: this is not UTF-8 text. Save the file as UTF-8") from None
    if "\0" in text:
        raise InvalidInput(f"{source}:1: this is not UTF-8 text. Save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _compose(text: str, source: str) -> list[Node]:
    _check_lines(text, source)
    try:
        return list(YAML(typ="safe", pure=True).compose_all(text))
    except MarkedYAMLError as error:
        raise InvalidInput(_describe_syntax_error(error, text, source)) from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InvalidInput(f"{source}:{line}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InvalidInput(f"{source}:1: nested more than {MAX_DEPTH} levels deep") from None
    except (AssertionError, ValueError, OverflowError):
        # The library has no error of its own for these two, and so gives no line.
        found = re.search(r"^%YAML|\\U(?!000|0010)", text, re.MULTILINE)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        cause = "an unknown %YAML version, or a \\U escape that is no character"
        raise InvalidInput(f"{source}:{line}: not valid YAML: {cause}") from None


def _check_lines(text: str, source: str) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        # The YAML scanner takes seconds over a long run of opening brackets, before any nesting is seen.
        if "[" * 64 in line.replace("{", "[").replace(" ", ""):
            raise InvalidInput(f"{source}:{number}: nested more than {MAX_DEPTH} levels deep")
        # These two come from pasting, and YAML's own complaint would point elsewhere.
        if re.match(r" *(-|[\w.-]+:)?\u00a0", line):
            raise InvalidInput(
                f"{source}:{number}: this line has a no-break space. Type a plain one in its place"
            )
        if line.startswith("```"):
            raise InvalidInput(f"{source}:{number}: this line is a Markdown fence, not YAML. Delete it")


def _describe_syntax_error(error: MarkedYAMLError, text: str, source: str) -> str:
    # An unclosed quote or bracket is noticed late; the line where it opened is the one to mend.
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    line = text.split("\n")[mark.line]
    hint = ""
    if "\t" in line[: len(line) - len(line.lstrip())]:
        hint = ". Indent with spaces, not tabs"
    elif "mapping values" in (error.problem or ""):
        hint = ". Check the indentation, and quote a value that holds ': '"
    cause = ", ".join(part for part in (error.context, error.problem) if part)
    return f"{source}:{mark.line + 1}: not valid YAML: {cause}{hint}"


class _DocumentBuilder:
    """Keeps every value as the text that was written, so `3.10`, `007` and `no` reach a run unchanged."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._values = self._characters = 0
        self.lines: dict[FieldPath, int] = {}

    def build(self, node: Node, path: FieldPath) -> object:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._refusal(node, f"more than {MAX_VALUES:,} values")
        if len(path) > MAX_DEPTH:
            raise self._refusal(node, f"nested more than {MAX_DEPTH} levels deep")
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self._mapping(node, path)
        if isinstance(node, SequenceNode):
            return [self.build(item, (*path, position)) for position, item in enumerate(node.value)]
        self._take_text(node)
        is_word = len(path) == 2 and path[0] in ("command", "env")
        return None if str(node.tag).endswith(":null") and not is_word else node.value

    def _mapping(self, node: MappingNode, path: FieldPath) -> dict[str, object]:
        built: dict[str, object] = {}
        merges: list[Node] = []
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._refusal(key, "a key must be plain text. Quote a value that holds braces")
            self._take_text(key)
            if str(key.tag).endswith(":merge"):
                merges += value.value if isinstance(value, SequenceNode) else [value]
            elif key.value in built:
                first = self.lines[(*path, key.value)]
                raise self._refusal(key, f"'{key.value}' is given twice, first on line {first}")
            else:
                self.lines.setdefault((*path, key.value), key.start_mark.line + 1)
                built[key.value] = self.build(value, (*path, key.value))
        for merge in merges:
            inherited = self.build(merge, (*path, "<<"))
            if not isinstance(inherited, dict):
                raise self._refusal(merge, "only keys with values can be merged with <<")
            built = inherited | built
        return built

    def _take_text(self, node: Node) -> None:
        self._characters += len(node.value)
        if self._characters > MAX_CHARACTERS:
            raise self._refusal(node, f"its aliases expand to more than {MAX_CHARACTERS:,} characters")
        if re.search("[\ud800-\udfff]", node.value):
            # JSON spells an emoji as two halves, and YAML leaves them apart.
            try:
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeError:
                raise self._refusal(node, "a \\u escape here is only half of a character") from None

    def _refusal(self, node: Node, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._source}:{node.start_mark.line + 1}: {cause}")
