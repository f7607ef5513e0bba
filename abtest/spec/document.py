"""YAML as nested text that remembers its lines, with `extends` merged in."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import yaml

from abtest.errors import AbtestError, KeyPath, Problem
from abtest.root import refuse_outside_root
from abtest.text import shown

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000
MOST_DEPTH = 20
MOST_FILES = 50
_UNNAMED = "(unnamed)"

_NO_VALUE = "has no value. Give it one or remove it; quote text that holds `#` or `,`."


@dataclass
class Document:
    """`tree` holds only dicts, lists and text. `places` gives each key's file and line."""

    tree: dict[str, Any]
    file: str | None = None
    places: dict[KeyPath, tuple[str, int]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def locate(self, problem: Problem) -> Problem:
        """The problem with the line of its key, or of the nearest key above it."""
        if problem.file:
            return problem
        for length in range(len(problem.key), 0, -1):
            if place := self.places.get(problem.key[:length]):
                return replace(problem, file=place[0], line=place[1])
        return replace(problem, file=self.file, line=1 if self.file else None)

    def refusal(self, problems: Iterable[Problem]) -> AbtestError:
        located = dict.fromkeys(map(self.locate, problems))
        return AbtestError(*sorted(located, key=lambda found: (found.file or "", found.line or 0)))

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Gives the problems of later stages, which know only keys, a file and a line."""
        try:
            yield
        except AbtestError as error:
            raise self.refusal(error.problems) from None


def read_document(source: Path | Mapping[str, Any]) -> Document:
    if isinstance(source, Path):
        return _with_parents(_read_file(source), source.parent, [source], [])
    document = Document({})
    document.tree = _as_text(source, (), document.problems)
    return _with_parents(document, Path(), [], [])


def _with_parents(child: Document, folder: Path, chain: list[Path], read: list[Path]) -> Document:
    def refuse(message: str) -> AbtestError:
        return AbtestError(child.locate(Problem(message, ("extends",))))

    _name_listed_metrics(child)
    names = child.tree.pop("extends", [])
    merged = Document({}, child.file)
    for name in names if isinstance(names, list) else [names]:
        if not isinstance(name, str) or not name.lower().endswith((".yaml", ".yml")):
            raise refuse("must be a .yaml file, or a list of them.")
        path = folder / name.replace("\\", "/")
        read.append(path)
        is_possible = "\0" not in name and len(name) <= 250
        if is_possible:
            with child.locating_errors():
                refuse_outside_root(path, "extends")
        if not (is_possible and path.is_file()):
            raise refuse(f"there is no file {shown(name)} beside this one.")
        if path.resolve() in [link.resolve() for link in chain]:
            circle = " -> ".join(link.name for link in [*chain, path])
            raise refuse(f"goes round in a cycle: {circle}.")
        if len(read) > MOST_FILES:
            raise refuse(f"reads more than {MOST_FILES} files, the limit.")
        parent = _with_parents(_read_file(path), path.parent, [*chain, path], read)
        # These belong to one experiment. Inherited, they would overwrite or freeze another.
        parent.tree.pop("name", None)
        parent.tree.pop("decision", None)
        _merge(merged, parent)
    _merge(merged, child)
    return merged


def _name_listed_metrics(document: Document) -> None:
    """A list of names is short for a mapping, so it too keeps the guardrails that it inherits."""
    listed = document.tree.get("metrics")
    names = [listed] if isinstance(listed, str) else listed
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return
    document.tree["metrics"] = {name: {} for name in names}
    for index, name in enumerate(names):
        if place := document.places.get(("metrics", index)):
            document.places["metrics", name] = place


def merged_where(inherited: Any, own: Any) -> Any:
    """Named conditions add up, with each other and with plain text. Plain text replaces plain."""
    sides = (inherited, own)
    if all(isinstance(side, str) for side in sides) or any(isinstance(it, list) for it in sides):
        return own
    below, above = ({_UNNAMED: side} if isinstance(side, str) else side for side in sides)
    return below | above


def _merge(base: Document, top: Document) -> None:
    def merged(below: Any, above: Any, key: KeyPath) -> Any:
        is_where = key == ("data", "where") or (len(key) == 3 and key[2] == "where")
        if is_where and below is not None:
            return merged_where(below, above)
        if key == ("data", "exclude") and below and above:  # A spec cannot lose the shared bots.
            inherited, own = (side if isinstance(side, list) else [side] for side in (below, above))
            return [name for name in inherited if name not in own] + own
        if not (isinstance(below, dict) and isinstance(above, dict)):
            return above
        if key == ("variants",) and {"split", "phases"} & above.keys():
            # Either stands in place of the other.
            replaced = {"split", "phases"} - above.keys()
            below = {name: value for name, value in below.items() if name not in replaced}
        return below | {
            name: merged(below.get(name), value, (*key, name)) for name, value in above.items()
        }

    base.tree = merged(base.tree, top.tree, ())
    base.places |= top.places
    base.problems += top.problems


def _read_file(path: Path) -> Document:
    def refuse(message: str, line: int | None = None) -> AbtestError:
        return AbtestError(Problem(message, file=str(path), line=line))

    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise refuse("is over 1 MB, the limit for a spec. Move inline rows to a data file.")
        # Text copied from a web page or a chat has no-break spaces, which YAML takes for letters.
        text = content.decode("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        root = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise refuse(f"cannot be read: {error.strerror}.") from None
    except (UnicodeError, yaml.reader.ReaderError):
        raise refuse("is not plain text in UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise refuse(f"is nested more than {MOST_DEPTH} deep, the limit.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise refuse(
            f"is not valid YAML: {error.problem}. Indent with spaces, and put quotes around "
            "text that holds any of : # , [ ] { } or starts with a symbol.",
            mark.line + 1 if mark else None,
        ) from None
    except (ValueError, OverflowError):
        raise refuse("is not valid YAML: it holds an escape that is no character.") from None
    if not isinstance(root, yaml.MappingNode):
        raise refuse("is not a spec: it needs the keys data, variants and metrics.", 1)
    document = Document({}, str(path))
    document.tree = _Walk(document).value(root, ())
    return document


class _Walk:
    """Turns YAML nodes into text, refusing what YAML would silently change."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.values = 0

    def problem(self, message: str, node: yaml.Node, key: KeyPath) -> Problem:
        return Problem(message, key, self.document.file, node.start_mark.line + 1)

    def value(self, node: yaml.Node, key: KeyPath, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MOST_VALUES or depth > MOST_DEPTH:
            limit = f"{MOST_VALUES:,} values or {MOST_DEPTH} levels"
            raise AbtestError(self.problem(f"expands past the limit of {limit}.", node, key[:1]))
        # A lone `!` leaves no trace in the node, so look at the text itself.
        if str(node.start_mark.buffer)[node.start_mark.pointer or 0] == "!":
            message = "starts with `!`, which YAML takes for a tag. Write `not`, or use quotes."
            raise AbtestError(self.problem(message, node, key))
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.place((*key, index), item)
            return [self.value(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        return _whole_characters(node.value)

    def mapping(self, node: yaml.MappingNode, key: KeyPath, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name = self.value(name_node, key, depth)
            if not isinstance(name, str):
                raise AbtestError(self.problem("a key must be plain text.", name_node, key))
            at = (*key, name)
            if name == "<<":
                parents = self.value(value_node, key, depth)
                for parent in parents if isinstance(parents, list) else [parents]:
                    if not isinstance(parent, dict):
                        raise AbtestError(self.problem("merges only mappings.", name_node, at))
                    inherited = parent | inherited
            elif name in own:
                message = f"is repeated; it is also on line {self.document.places[at][1]}."
                self.document.problems.append(self.problem(message, name_node, at))
            elif value_node.value == "" and not value_node.style:
                self.document.problems.append(self.problem(_NO_VALUE, name_node, at))
            else:
                self.place(at, name_node)
                own[name] = self.value(value_node, at, depth)
        return inherited | own

    def place(self, key: KeyPath, node: yaml.Node) -> None:
        self.document.places[key] = (str(self.document.file), node.start_mark.line + 1)


def _whole_characters(text: str) -> str:
    """JSON spells an emoji as two escapes, which YAML leaves apart. No file can hold a half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\0", "")


def _as_text(value: Any, key: KeyPath, problems: list[Problem]) -> Any:
    """A Python mapping as the same nested text that its YAML would give."""
    if len(key) > MOST_DEPTH:
        raise AbtestError(Problem(f"is nested more than {MOST_DEPTH} deep, the limit.", key[:1]))
    if isinstance(value, Mapping):
        if "rows" not in key:
            problems += [Problem(_NO_VALUE, (*key, k)) for k, v in value.items() if v is None]
        return {
            str(name): _as_text(item, (*key, str(name)), problems)
            for name, item in value.items()
            if item is not None
        }
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_as_text(item, (*key, index), problems) for index, item in enumerate(value)]
    return value.as_posix() if isinstance(value, PurePath) else _whole_characters(str(value))
