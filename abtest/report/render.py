"""Views through Jinja: the built-in templates, or a user's blocks in the sandbox."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from abtest import __version__, stable_json
from abtest.errors import AbtestError, Problem, suggest
from abtest.report import SIGNATURE, markdown, prose
from abtest.report.programme import Programme
from abtest.report.view import ReportView
from abtest.result import Result
from abtest.text import printable

TEMPLATES = (
    *("report.html.j2", "report.md.j2", "report.svg.j2"),
    *("index.html.j2", "index.md.j2", "metric.html.j2", "metric.md.j2"),
)
_BUILT_IN = "abtest/"


class Renderer:
    def __init__(self, overrides: Path | None = None) -> None:
        self.overrides = overrides
        self._markup = self._environment(prose.html, autoescape=True)
        self._markdown = self._environment(prose.as_markdown, finalize=_as_markdown)

    def require_overrides(self) -> None:
        if not (self.overrides and any((self.overrides / name).is_file() for name in TEMPLATES)):
            message = f"holds none of the templates: {', '.join(TEMPLATES)}."
            raise AbtestError(Problem(message, file=str(self.overrides)))

    def report(self, result: Result) -> dict[str, str]:
        """Each file's text, by its ending, for a result that has been rounded."""
        view = ReportView(result)
        files = {".json": stable_json.dumps(result)}
        for ending in (".html", ".md", ".svg") if view.charted else (".html", ".md"):
            files[ending] = self._render(f"report{ending}.j2", view=view, result=result)
        return files

    def lone_page(self, result: Result) -> str:
        """The HTML of a report that lies in no folder."""
        view = ReportView(result, has_index=False)
        return self._render("report.html.j2", view=view, result=result)

    def overview(self, programme: Programme) -> dict[str, str]:
        """The index and each shared metric's page, by file name."""
        files = {}
        for ending in (".html", ".md"):
            context = {"rows": programme.rows, "programme": programme}
            files[f"index{ending}"] = self._render(f"index{ending}.j2", **context)
            for page in programme.metrics:
                files[f"{page.stem}{ending}"] = self._render(f"metric{ending}.j2", page=page)
        return files

    def _template(self, name: str) -> jinja2.Template:
        return (self._markdown if name.endswith(".md.j2") else self._markup).get_template(name)

    def _render(self, name: str, **context: Any) -> str:
        if not (self.overrides and (self.overrides / name).is_file()):
            text = self._template(f"{_BUILT_IN}{name}").render(context)
        else:
            text = self._render_override(name, self.overrides / name, context)
        return f"{printable(text).strip()}\n\n{SIGNATURE}\n"

    def _render_override(self, name: str, path: Path, context: dict[str, Any]) -> str:
        try:
            template, known = self._template(name), self._template(f"{_BUILT_IN}{name}").blocks
            for block in template.blocks.keys() - known.keys():
                raise jinja2.TemplateError(
                    f'there is no block "{block}". {suggest(block, known, "blocks")}'
                )
            return template.render(context)
        except Exception as error:  # A user's template can raise anything.
            message = f"cannot be rendered: {getattr(error, 'message', None) or error}"
            raise AbtestError(
                Problem(message, (), str(path), getattr(error, "lineno", None))
            ) from None

    def _environment(self, sentence: Callable[[str], Markup], **options: Any) -> jinja2.Environment:
        built_in = jinja2.PrefixLoader({_BUILT_IN[:-1]: jinja2.PackageLoader("abtest")})
        options |= {"trim_blocks": True, "lstrip_blocks": True, "undefined": jinja2.StrictUndefined}
        environment: jinja2.Environment
        if self.overrides:
            from jinja2.sandbox import ImmutableSandboxedEnvironment

            loader = jinja2.ChoiceLoader([built_in, _OverrideLoader(self.overrides)])
            environment = ImmutableSandboxedEnvironment(loader=loader, **options)
        else:
            # Compiling the templates would take longer than analysing a small experiment.
            cache = jinja2.FileSystemBytecodeCache(pattern=f"abtest-{__version__}-%s.cache")
            environment = jinja2.Environment(
                loader=built_in, bytecode_cache=cache, auto_reload=False, **options
            )
        environment.filters["link"] = lambda name: Markup(quote(name, safe=""))
        environment.filters |= {"prose": sentence, "wrappable": prose.wrappable}
        return environment


class _OverrideLoader(jinja2.FileSystemLoader):
    """A file that has blocks extends the built-in template of its name, said or not."""

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        source, path, is_current = super().get_source(environment, template)
        source = re.sub(rf"{{%-?\s*extends\s+[\"']{re.escape(template)}[\"']\s*-?%}}", "", source)
        if (
            template in TEMPLATES
            and re.search(r"{%-?\s*block\b", source)
            and not re.search(r"{%-?\s*extends\b", source)
        ):
            source = f'{{% extends "{_BUILT_IN}{template}" %}}{source}'
        return source, path, is_current


def _as_markdown(value: object) -> str:
    return str(value) if isinstance(value, Markup) else markdown.escape(value)
