"""From a file or mapping to a checked spec, with every problem pointing at its line."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from abtest.errors import AbtestError, KeyPath, Problem, suggest
from abtest.spec import rules
from abtest.spec.document import MOST_BYTES, Document, read_document
from abtest.spec.library import take_from_library
from abtest.spec.models import Model, Spec
from abtest.spec.rules import Excused
from abtest.text import shown

_NAME_LINE = re.compile(r"""^name: *["']?([^"'#\n]+)""", re.M)


class LoadedSpec(NamedTuple):
    spec: Spec
    document: Document

    def folders(self, key: KeyPath) -> list[Path]:
        """Where a path under `key` is looked for: beside the spec, then beside its own file."""
        files = [self.document.file, self.document.locate(Problem("", key)).file]
        return list(dict.fromkeys(Path(file).parent if file else Path() for file in files))

    def locating_errors(self) -> AbstractContextManager[None]:
        return self.document.locating_errors()


def load(source: Path | Mapping[str, Any], excused: Excused = frozenset()) -> LoadedSpec:
    document = read_document(source)
    if isinstance(source, Path):
        document.tree.setdefault("name", source.stem)
    if "source" in excused:
        document.tree.setdefault("data", {})
    library = document.tree.get("library")
    take_from_library(document)
    valueless = {problem.key for problem in document.problems}
    try:
        spec = Spec.model_validate(document.tree)
    except ValidationError as error:
        found = [_problem(details) for details in error.errors()]
        found = [problem for problem in found if problem.key not in valueless]
        found += document.problems
        raise document.refusal(found + _in_the_rest(document, found, excused)) from None
    if found := document.problems + list(rules.problems(spec, excused, library or ())):
        raise document.refusal(found)
    return LoadedSpec(spec.with_shared_covariates(), document)


def report_name(path: Path) -> str:
    """The name that a spec's reports have, as far as a refused spec lets it be known."""
    from pydantic import TypeAdapter

    from abtest.spec.values import ReportName

    try:
        try:
            typed = read_document(path).tree.get("name", path.stem)
        except AbtestError:  # The line with the name is seldom the broken one.
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                line = _NAME_LINE.search(file.read(MOST_BYTES))
            typed = line[1] if line else path.stem
        return TypeAdapter(ReportName).validate_python(typed)
    except (OSError, ValidationError):
        return path.stem


def _in_the_rest(document: Document, found: list[Problem], excused: Excused) -> list[Problem]:
    """What the rules say of the parts that could be read, so that one run shows every error."""
    broken = {problem.key[: 2 if problem.key[0] == "metrics" else 1] for problem in found}
    tree = {key: value for key, value in document.tree.items() if (key,) not in broken}
    metrics = tree.get("metrics", {})
    tree["metrics"] = {name: metrics[name] for name in metrics if ("metrics", name) not in broken}
    has_formulas = "formula" in str(tree["metrics"])  # These may read a metric that is broken.
    if "data" not in tree or ("tables",) in broken or has_formulas:
        return []
    # A misspelt section shows up as an unknown key, and must not be called missing as well.
    return [
        problem
        for problem in rules.problems(Spec.model_validate(tree), excused)
        if len(problem.key) > 1 and problem.key[0] in tree
    ]


def _problem(details: ErrorDetails) -> Problem:
    key, kind = details["loc"], details["type"]
    if kind == "extra_forbidden":
        message = f"is not a known key. {suggest(str(key[-1]), _keys_under(key[:-1]), 'keys')}"
    elif kind == "missing":
        message = "is required, but missing."
    elif kind == "literal_error":
        choices = str(details["ctx"]["expected"]).replace(" or ", ", ").replace("'", "")
        hint = suggest(str(details["input"]), choices.split(", "))
        listed = f" The choices are: {choices}." if hint.startswith("Did") else ""
        message = f"{shown(details['input'])} is not allowed. {hint}{listed}"
    elif kind in ("model_type", "dict_type"):
        message = "must be a mapping of keys to values, like {key: value}, with a space after `:`."
    elif kind == "list_type":
        message = "must be a list."
    else:
        message = details["msg"].removeprefix("Value error, ")
    return Problem(message, key)


def _keys_under(path: KeyPath) -> list[str]:
    model: type[Model] = Spec
    steps = iter(path)
    for step in steps:
        annotation = model.model_fields[str(step)].annotation
        if getattr(annotation, "__origin__", None) in (dict, list):
            next(steps)
        model = next(_models_in(annotation))
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
