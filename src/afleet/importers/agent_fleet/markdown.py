"""Parse hand-written Markdown leniently into sections, tables, labels and checklists, with line numbers."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

# In these files an indented block is never code, and dashes under a line are a divider, not a heading.
PARSER = MarkdownIt("commonmark").disable(["code", "lheading"])
DIVIDER = re.compile(r"\s*[-*_]{3,}\s*")
TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:\-\u2013\u2014]+")
CHECKBOX = re.compile(r"(\s*)(?:[-*+\u2022\u2013\u2014]|\d+[.)])\s*\[(.?)\](?!\()\s*(.*)")
LABEL = re.compile(r"[\s*_+-]*([^\W_][\w /-]{0,40}?)[*_]*:[*_]*(.*)")
EMPTY_VALUES = {"", "-", "\u2013", "\u2014", "none", "n/a", "nothing", "(none)"}


class Heading(NamedTuple):
    level: int
    title: str


class Section(NamedTuple):
    level: int  # 0 for the text before the first heading
    title: str
    start: int  # the line index of the heading
    end: int


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]  # by the folded header of the column
    heading: str  # the title of the section

    def get_cell(self, *columns: str) -> str:
        """Return the cell in the first of `columns` that the table has, or "" if it has none of them."""
        return next((self.cells[column] for column in columns if column in self.cells), "")


class ChecklistItem(NamedTuple):
    line: int
    mark: str  # the character in the checkbox, in lower case; empty for an open item
    text: str
    heading_titles: list[str]  # of the headings above it, the nearest first

    @property
    def line_indexes(self) -> range:
        return range(self.line - 1, self.line + self.text.count("\n"))


class Page:
    def __init__(self, name: str, text: str, mtime: float = 0) -> None:
        self.name = name
        self.text = text
        self.mtime = mtime
        self.lines = text.split("\n")
        self.ignored_indexes: set[int] = (
            set()
        )  # the lines of code fences and comments, which contain examples
        self.headings: dict[int, Heading] = {}  # by line index
        tokens = PARSER.parse(normalize_spaces(text))
        for index, token in enumerate(tokens):
            if not token.map:
                continue
            is_comment = token.type == "html_block" and token.content.lstrip().startswith("<!--")
            if token.type == "heading_open":
                self.headings[token.map[0]] = Heading(
                    int(token.tag[1]), strip_markup(tokens[index + 1].content)
                )
            elif token.type == "fence" or is_comment:
                self.ignored_indexes.update(range(*token.map))

    def iter_content_lines(self, start: int = 0, end: int | None = None) -> Iterator[tuple[int, str]]:
        """Yield the index and text of each non-blank line in `start:end` outside fences and comments."""
        for index in range(start, len(self.lines) if end is None else end):
            if index not in self.ignored_indexes and self.lines[index].strip():
                yield index, normalize_spaces(self.lines[index])

    def list_sections(self, max_level: int = 6) -> list[Section]:
        """Split the page at each heading up to `max_level`. The first section precedes all headings."""
        headings = {-1: Heading(0, "")}
        headings |= {index: heading for index, heading in self.headings.items() if heading.level <= max_level}
        boundaries = [*headings, len(self.lines)]
        return [
            Section(headings[start].level, headings[start].title, start, end)
            for start, end in itertools.pairwise(boundaries)
        ]

    def get_body(self, start: int, end: int) -> str:
        """Return the text between the line indexes `start` and `end`, exclusive, without a final divider."""
        lines = [line.rstrip() for line in self.lines[start + 1 : end]]
        while lines and (not lines[-1] or DIVIDER.fullmatch(lines[-1])):
            lines.pop()
        return "\n".join(lines).strip()

    def parse_labels(self, start: int = 0, end: int | None = None) -> dict[str, str]:
        """Return the first value of each `label: value` line, bold or not, by its folded label."""
        values: dict[str, str] = {}
        for _, line in self.iter_content_lines(start, end):
            if match := LABEL.match(line):
                values.setdefault(fold_text(match[1]), match[2].strip())
        return values

    def iter_table_rows(self) -> Iterator[TableRow]:
        """Yield the rows of every table.

        A blank line does not end a table. A row with no header, or with too many cells, has no `cells`.
        """
        heading = ""
        columns: list[str] = []
        for (index, line), (_, next_line) in itertools.pairwise([*self.iter_content_lines(), (0, "")]):
            if index in self.headings:
                heading = self.headings[index].title
                columns = []
                continue
            if "|" not in line or TABLE_RULE.fullmatch(line):
                continue
            cells = _split_cells(line)
            if TABLE_RULE.fullmatch(next_line):
                columns = [fold_text(strip_markup(cell)) for cell in cells]
            elif any(cells) and (line.lstrip().startswith("|") or len(cells) == len(columns)):
                has_extra_cells = any(cells[len(columns) :])
                cells_by_column = {} if has_extra_cells else dict(zip(columns, cells, strict=False))
                yield TableRow(index + 1, cells_by_column, heading)

    def iter_checklist_items(self) -> Iterator[ChecklistItem]:
        """Yield the checkbox items, each with its continuation lines."""
        enclosing_headings: list[Heading] = []
        end = 0  # of the previous item
        for start, line in enumerate(self.lines):
            if start < end or start in self.ignored_indexes:
                continue
            if start in self.headings:
                heading = self.headings[start]
                enclosing_headings = [outer for outer in enclosing_headings if outer.level < heading.level]
                enclosing_headings.append(heading)
            elif checkbox := CHECKBOX.match(normalize_spaces(line)):
                indentation, mark, first_line = checkbox.groups()
                end = start + 1
                while end < len(self.lines) and self._is_continuation(end, len(indentation)):
                    end += 1
                text = "\n".join([first_line, *self.lines[start + 1 : end]]).strip()
                titles = [heading.title for heading in reversed(enclosing_headings)]
                yield ChecklistItem(start + 1, mark.strip().lower(), text, titles)

    def _is_continuation(self, index: int, item_indentation: int) -> bool:
        """Return whether line `index` belongs to the item above. After a blank line it must be indented."""
        line = normalize_spaces(self.lines[index])
        if index in self.ignored_indexes:
            return not line.startswith("<!--") and (index - 1 in self.ignored_indexes or bool(line.strip()))
        if index in self.headings or DIVIDER.fullmatch(line):
            return False
        is_indented = len(line) - len(line.lstrip()) > item_indentation
        if checkbox := CHECKBOX.match(line):
            # A nested item that starts with a bold name has its own recipient.
            return is_indented and not checkbox[3].startswith("**")
        return is_indented or not line.strip() or bool(self.lines[index - 1].strip())


def _split_cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]


def normalize_spaces(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")


def fold_text(text: str) -> str:
    """Normalize the letter case, whitespace and Unicode composition of `text`, for comparisons."""
    return " ".join(unicodedata.normalize("NFC", normalize_spaces(text)).casefold().split())


def strip_markup(markdown: str) -> str:
    """Return the text of the inline `markdown`, without emphasis, backticks and link targets."""
    parts = PARSER.parseInline(markdown)[0].children or []
    return "".join(part.content for part in parts).strip()


def extract_literal(markdown: str) -> str:
    """Return the first code span in `markdown`, or else all of it, unquoted. EMPTY_VALUES give ""."""
    code_span = re.search(r"`([^`]+)`", markdown)
    value = (code_span[1] if code_span else markdown).strip(" *\"'\u201c\u201d")
    return "" if fold_text(value) in EMPTY_VALUES else value


def make_slug(name: str) -> str:
    """Convert `name` to a valid name for a project, machine or skill."""
    return re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", name)).strip("-.")[:64]


def make_name_key(name: str) -> str:
    """Return a key that is equal for all spellings of `name`, including the name of its inbox file."""
    return re.sub(r"[\W_]+", "-", fold_text(name)).strip("-")
