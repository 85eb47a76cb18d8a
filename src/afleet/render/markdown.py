"""Parse Markdown with optional YAML front matter."""

import codecs
import re
from typing import NamedTuple

from afleet.render import front_matter
from afleet.repo import source_cache
from afleet.repo.schema import format_suggestion
lazy from afleet.pack.json_types import JsonObject

FRONT_MATTER = re.compile(r"---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)")
COMMENT_OR_CODE = r"(?ms)^(```.*?^```)|^[ \t]*<!--.*?-->[ \t]*\n?"
# Text pasted from a web page can have these in an indent or after a key, where YAML needs a plain space.
NO_BREAK_SPACES = r"(?m)^[ \xa0]*(?:[\w-]+:|-)?\xa0+"
# Other keys are allowed: Claude Code adds new ones, and other tools also read these files.
KNOWN_FIELDS = (
    "paths",
    "description",
    "disable-model-invocation",
    "user-invocable",
    "allowed-tools",
    "disallowed-tools",
)
SPELLING_CUTOFF = 0.88
MAX_TITLE_LENGTH = 100


class Page(NamedTuple):
    front_matter_text: str  # the lines between the `---` delimiters
    body: str

    @property
    def fields(self) -> JsonObject:
        return front_matter.parse_front_matter(self.front_matter_text).fields

    def get_field(self, name: str) -> str:
        """Return a front matter value as one line. The items of a list are joined by commas."""
        value = self.fields.get(name)
        items = value if isinstance(value, list) else [value]
        return " ".join(", ".join(str(item) for item in items if item is not None).split())

    def is_enabled(self, name: str) -> bool:
        return self.get_field(name).lower() in ("true", "yes", "on", "1")

    def set_field(self, name: str, value: str) -> Page:
        """Return the page with the field set. The other lines are preserved if the result is valid."""
        expected = self.fields | {name: value}
        appended = self._replace(
            front_matter_text=self.front_matter_text + front_matter.format_fields({name: value})
        )
        if name not in self.fields and appended.fields == expected:
            return appended
        return self._replace(front_matter_text=front_matter.format_fields(expected))

    @property
    def text(self) -> str:
        return f"---\n{self.front_matter_text}---\n{self.body}" if self.front_matter_text else self.body

    @property
    def prose(self) -> str:
        """The body without comments, which Claude Code also drops from the rules it loads."""
        if "<!--" not in self.body:
            return self.body.strip()
        return re.sub(COMMENT_OR_CODE, lambda match: match[1] or "", self.body).strip()

    @property
    def prose_with_condition(self) -> str:
        """The prose, preceded by its `paths:` condition, for an app that cannot load rules by path."""
        paths = self.get_field("paths")
        return f"For files matching {paths}:\n{self.prose}" if paths else self.prose

    @property
    def title(self) -> str:
        return self.prose.partition("\n")[0].lstrip("#-* ").rstrip()[:MAX_TITLE_LENGTH]


def parse_page(data: bytes) -> Page:
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    stripped = text.lstrip("\n")
    match = FRONT_MATTER.match(stripped)
    if not match:
        return Page("", text)
    page = Page(_replace_no_break_spaces(match[1]), stripped[match.end() :])
    # After a blank line, dashes can also be a horizontal rule.
    return page if stripped == text or page.fields else Page("", text)


def _replace_no_break_spaces(text: str) -> str:
    if "\xa0" not in text:
        return text
    return re.sub(NO_BREAK_SPACES, lambda match: match[0].replace("\xa0", " "), text)


def check_front_matter(data: bytes) -> list[tuple[str, int]]:
    """Return a message and a line number for each part of the front matter in `data` that has no effect."""
    may_have_front_matter = data.startswith((b"---", b"\n", b"\r", codecs.BOM_UTF8))
    return _list_front_matter_problems(data) if may_have_front_matter else []


@source_cache.memoize
def _list_front_matter_problems(data: bytes) -> list[tuple[str, int]]:
    page = parse_page(data)
    problems = []
    if not page.front_matter_text and re.match(r"---[ \t]*\n[\w-]+:", page.body):
        problems.append(("the front matter has no closing line of three dashes, so it is read as text.", 1))
    fields, error, error_line = front_matter.parse_front_matter(page.front_matter_text)
    if error:
        problems.append((f"the front matter is {error}", (error_line or 0) + 1))
    for name in fields:
        if name not in KNOWN_FIELDS and (hint := format_suggestion(name, KNOWN_FIELDS, SPELLING_CUTOFF)):
            problems.append((f'the front matter has the unknown key "{name}".{hint}', 1))
    return problems
