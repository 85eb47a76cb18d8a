"""Render untrusted Markdown as HTML. markdown-it only parses; every tag and attribute is written here.

No text is dropped. A source that cannot be parsed whole within the limits is shown as plain text.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from afleet.memory.highlight import Span, find_match_spans

MAX_PARSE_CPU_SECONDS = 2.0
MAX_SOURCE_LENGTH = 400_000
MAX_TOKENS_PER_CHARACTER = 4  # a table whose rows omit cells grows quadratically
CONTAINER_TAGS = frozenset({"p", "blockquote", "ul", "ol", "thead", "tbody", "tr", "th", "td"})
SYNTAX_CHARACTERS = frozenset("#*_>`~|-+:[]()<.\"' \t\r\n")
LINK_PATTERN = re.compile(r"https?://[^\s/\\][^\s]*", re.IGNORECASE | re.ASCII)
MARK_PATTERN = re.compile(r"<mark>(.*?)</mark>")
MATCH_ID = "match"

type Fragment = Markup | str  # a plain string is text that still needs escaping


class Preview(NamedTuple):
    text: str
    is_truncated: bool


class _LimitError(Exception):
    """The parse exceeded its CPU time or its token count."""


class _Parser(MarkdownIt):
    """Keeps each URL as it was written, and accepts only http and https."""

    def validateLink(self, url: str) -> bool:
        return bool(LINK_PATTERN.fullmatch(url))

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def render_markdown(source: str, query: str = "") -> Markup:
    """Return `source` as HTML, with a `mark` element around each match of `query`."""
    return render_documents([source], query)[0]


def render_documents(sources: list[str], query: str) -> list[Markup]:
    """Like `render_markdown` for each of `sources`, but stem the words of all in one pass."""
    return _join_fragments(
        [_parse_fragments(source) or _wrap_plain_text(source) for source in sources], query
    )


def render_plain_text(source: str, query: str = "") -> Markup:
    return _join_fragments([_wrap_plain_text(source)], query)[0]


def truncate_source(source: str, max_lines: int, max_length: int) -> Preview:
    """Return the start of `source`, cut at a line break where there is one."""
    text = "\n".join(source[:max_length].split("\n")[:max_lines])
    if len(text) == max_length < len(source):
        text = text.rpartition("\n")[0] or text
    return Preview(text, len(text) < len(source))


def anchor_best_match(documents: list[Markup]) -> list[Markup]:
    """Give the id MATCH_ID to the first mark of the line that has the most distinct matches."""
    lines_by_document = [str(document).split("\n") for document in documents]
    best_count = 0
    best_location = None
    for lines in lines_by_document:
        for index, line in enumerate(lines):
            count = len({text.casefold() for text in MARK_PATTERN.findall(line)})
            if count > best_count:
                best_count, best_location = count, (lines, index)
    if best_location:
        lines, index = best_location
        lines[index] = lines[index].replace("<mark>", f'<mark id="{MATCH_ID}">', 1)
    return [Markup("\n".join(lines)) for lines in lines_by_document]


def _wrap_plain_text(source: str) -> list[Fragment]:
    return [Markup('<p class="text">'), source, Markup("</p>")]


def _check_limits(state: StateBlock | StateInline, *_: object) -> bool:
    """A parser rule that never matches. It runs before the others at each position."""
    if time.thread_time() > state.env["deadline"] or len(state.tokens) > state.env["max_token_count"]:
        raise _LimitError
    return False


def _create_parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False}).enable("table")
    # These rules load resources, or remove text such as `[1]: URL`, `&amp;` and the backslash of `\.`.
    parser.disable(["image", "html_block", "html_inline", "reference", "entity", "escape", "lheading"])
    parser.block.ruler.before("table", "limits", _check_limits, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("text", "limits", _check_limits)
    return parser


PARSER = _create_parser()


def _parse_fragments(source: str) -> list[Fragment] | None:
    """Return the tags and texts of `source`, or None if it exceeds a limit or would lose text."""
    if len(source) > MAX_SOURCE_LENGTH:
        return None
    limits = {
        "deadline": time.thread_time() + MAX_PARSE_CPU_SECONDS,
        "max_token_count": MAX_TOKENS_PER_CHARACTER * len(source) + 10,
    }
    try:
        tokens = PARSER.parse(source, limits)
    except _LimitError:
        return None
    fragments = [fragment for token in tokens for fragment in _convert_block(token)]
    # The parser discards a table row's surplus cells, and whatever is nested too deeply.
    kept_texts = [fragment for fragment in fragments if not isinstance(fragment, Markup)]
    kept_texts += [token.info for token in tokens if token.type == "list_item_open"]
    lost_characters = Counter(source) - Counter("".join(kept_texts))
    is_whole = all(character in SYNTAX_CHARACTERS or character.isspace() for character in lost_characters)
    return fragments if is_whole else None


def _convert_block(token: Token) -> Iterator[Fragment]:
    match token.type:
        case "inline":
            yield from _convert_inline(token.children or [])
        case "heading_open":  # not a heading element, so that it cannot pose as one of the page's
            yield Markup('<p class="heading">')
        case "heading_close":
            yield Markup("</p>\n")
        case "list_item_open":
            yield Markup('<li value="{}">').format(int(token.info)) if token.info else Markup("<li>")
        case "list_item_close":
            yield Markup("</li>\n")
        case "table_open":
            yield Markup('<div class="scroll"><table>')
        case "table_close":
            yield Markup("</table></div>\n")
        case "hr":
            yield Markup("<hr>\n")
        case "fence" | "code_block":
            if token.info.strip():
                yield from (Markup("<small>"), token.info, Markup("</small>"))
            yield from (Markup("<pre><code>"), token.content, Markup("</code></pre>\n"))
        case _ if token.tag in CONTAINER_TAGS and not token.hidden:
            yield Markup("<{}>" if token.nesting > 0 else "</{}>\n").format(token.tag)


def _convert_inline(tokens: list[Token]) -> Iterator[Fragment]:
    closers: list[list[Fragment]] = []  # for each open element
    previous_character = " "
    for token in tokens:
        if token.type == "link_open":
            url = str(token.attrs.get("href", ""))
            # The destination is shown, because the link's text can claim any other.
            details = " ".join(filter(None, (url, str(token.attrs.get("title", "")))))
            suffix = "" if token.markup == "autolink" else f" ({details})"
            is_link = LINK_PATTERN.fullmatch(url)  # `[text]()` bypasses validateLink
            yield Markup('<a href="{}" rel="noreferrer">').format(url) if is_link else "["
            closers.append([Markup("</a>") if is_link else "]", suffix])
        elif token.type in ("em_open", "strong_open"):
            # `__init__.py`, `2*3*4` and `src/**/a/**/b` are not emphasis.
            is_emphasis = token.markup[0] == "*" and (
                previous_character.isspace() or previous_character in "([\"'"
            )
            yield Markup("<{}>").format(token.tag) if is_emphasis else token.markup
            closers.append([Markup("</{}>").format(token.tag) if is_emphasis else token.markup])
        elif token.nesting < 0:
            yield from closers.pop()
        elif token.type == "code_inline":
            yield from (Markup("<code>"), token.content, Markup("</code>"))
        elif token.type in ("softbreak", "hardbreak"):
            yield Markup("<br>\n")
            previous_character = "\n"
        else:
            yield token.content
        previous_character = token.content[-1:] or previous_character


def _join_fragments(documents: list[list[Fragment]], query: str) -> list[Markup]:
    texts = [fragment for document in documents for fragment in document if not isinstance(fragment, Markup)]
    spans = iter(find_match_spans(texts, query))
    return [
        Markup("").join(
            fragment if isinstance(fragment, Markup) else _mark_spans(fragment, next(spans))
            for fragment in document
        )
        for document in documents
    ]


def _mark_spans(text: str, spans: list[Span]) -> Markup:
    parts = []
    position = 0
    for start, end in spans:
        parts.append(f"{escape(text[position:start])}<mark>{escape(text[start:end])}</mark>")
        position = end
    return Markup("".join(parts) + str(escape(text[position:])))
