"""Users' Markdown and code as HTML, in which nothing that they wrote is markup."""

import inspect
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from tradewind.model.spec import TaskSpec

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_DOC_LANGUAGES = {"doc": "text", "doc_rst": "rst", "doc_json": "json", "doc_yaml": "yaml"}


@lru_cache(maxsize=32)
def highlight(text: str, language: str) -> list[Markup]:
    """One item for each line."""
    import pygments
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import TextLexer, get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        lexer = TextLexer(stripnl=False)
    html = pygments.highlight(text, lexer, HtmlFormatter(nowrap=True, classprefix="t-"))
    return [Markup(line) for line in html.split("\n")[:-1]]


def markdown(text: object) -> Markup:
    """Docstrings are indented, which Markdown would take for a block of code."""
    return Markup('<div class="prose">{}</div>').format(Markup(_parser().render(inspect.cleandoc(str(text)))))


def task_docs(task: TaskSpec) -> Markup:
    parts = [markdown(text)] if (text := task.details.get("doc_md")) else []
    for name, language in _DOC_LANGUAGES.items():
        if text := task.details.get(name):
            parts.append(Markup('<pre class="code">{}</pre>').format(_code(inspect.cleandoc(str(text)), language)))
    return Markup().join(parts)


def is_web_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _code(text: str, language: str, _attributes: str = "") -> Markup:
    return Markup("\n").join(highlight(text, language))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return is_web_address(url)

    # `Markup` would escape the tags that the parser adds to it.
    parser = Parser("js-default", {"highlight": lambda *arguments: str(_code(*arguments))})
    parser.add_render_rule("image", _image_as_link)
    for cell in ("th_open", "td_open"):
        parser.add_render_rule(cell, _aligned_by_class)
    return parser


def _image_as_link(_renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    """Showing a page fetches nothing from another site."""
    image = tokens[index]
    return str(Markup('<a href="{}">{}</a>').format(image.attrs["src"], image.content or image.attrs["src"]))


def _aligned_by_class(_renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    """The content security policy forbids `style`."""
    cell = tokens[index]
    return f'<{cell.tag} class="{str(cell.attrs.get("style", "")).replace(":", "-")}">'
