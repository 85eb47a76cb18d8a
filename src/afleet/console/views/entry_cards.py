"""A handover, note, decision or task as rendered sections: whole, folded, or as a search result."""

from typing import NamedTuple

from markupsafe import Markup

from afleet.console import markdown
from afleet.pack.memory.markdown import get_sections
from afleet.pack.memory.records import MemoryEntry

STEPS_TITLE = "Next steps"
PLAIN_SECTIONS = ("Branch", "Changed files", "Last test run")  # observed by hooks, so not Markdown
# The lines and characters of each section that a preview shows.
HANDOVER_PREVIEW_LIMITS = (40, 4000)
PREVIEW_LIMITS = (12, 1200)


class Section(NamedTuple):
    title: str  # empty for an entry's own text
    html: Markup
    is_folded: bool = False  # `html` is only the start
    line_count: int = 0  # of the whole section


class EntryCard(NamedTuple):
    entry: MemoryEntry
    sections: list[Section]


def build_whole(entry: MemoryEntry, query: str) -> EntryCard:
    """Return all of `entry`, with the matches of `query` marked and the best one anchored."""
    texts = _get_section_texts(entry)
    documents = [_render_section(title, text, query) for title, text in texts.items()]
    return EntryCard(entry, list(map(Section, texts, markdown.anchor_best_match(documents), strict=True)))


def build_preview(entry: MemoryEntry) -> EntryCard:
    """Return every section of `entry`, the long ones folded."""
    limits = HANDOVER_PREVIEW_LIMITS if entry["kind"] == "handover" else PREVIEW_LIMITS
    sections = []
    for title, text in _get_section_texts(entry).items():
        preview = markdown.truncate_source(text, *limits)
        html = _render_section(title, preview.text)
        sections.append(Section(title, html, preview.is_truncated, text.count("\n") + 1))
    return EntryCard(entry, sections)


def build_summary(entry: MemoryEntry) -> EntryCard:
    return EntryCard(entry, [Section("", markdown.render_markdown(entry["first_line"]))])


def build_search_results(matches: list[MemoryEntry], query: str) -> list[EntryCard]:
    passages = markdown.render_documents([entry["passage"] for entry in matches], query)
    return [EntryCard(entry, [Section("", html)]) for entry, html in zip(matches, passages, strict=True)]


def _get_section_texts(entry: MemoryEntry) -> dict[str, str]:
    """Return the sections that a session gets, by title."""
    own_title = entry["kind"].title()
    texts = {"" if title == own_title else title: text for title, text in get_sections(entry).items()}
    if entry["kind"] == "handover" and (headings := _find_omitted_headings(entry["text"], texts)):
        steps = texts.pop(STEPS_TITLE, "")
        return {STEPS_TITLE: "\n".join([*headings, steps]).strip(), **texts}
    return texts


def _find_omitted_headings(source: str, texts: dict[str, str]) -> list[str]:
    """Return the headings, such as "## Next release", that `texts` has replaced with STEPS_TITLE."""
    kept_lines = {line.strip() for text in texts.values() for line in text.split("\n")}
    return [
        line
        for line in source.split("\n")
        if line.startswith("#")
        and line.strip() not in kept_lines
        and line.strip("#: ").casefold() != STEPS_TITLE.casefold()
    ]


def _render_section(title: str, text: str, query: str = "") -> Markup:
    render = markdown.render_plain_text if title in PLAIN_SECTIONS else markdown.render_markdown
    return render(text, query)
