"""From a result to HTML, Markdown and JSON files, their index, and the diff of two folders."""

from abtest.result import Result

SIGNATURE = "<!-- Written by abtest. Edits are lost on the next run. -->"


def notebook_html(result: Result) -> str:
    """In a frame, so that the report's styles stay out of the notebook."""
    from html import escape

    from abtest.report.render import Renderer

    page = escape(Renderer().lone_page(result.rounded()))
    style = "width:100%;height:40rem;border:0"
    return (
        f'<iframe title="{escape(result.name)}" sandbox style="{style}" srcdoc="{page}"></iframe>'
    )
