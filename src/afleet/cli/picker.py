"""The interactive project picker, with fuzzy search."""

import threading

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth

from afleet.cli.commands.open import TABLE_HEADERS, format_cells
from afleet.cli.output import CONTROL_ESCAPES
from afleet.launcher import git_status
from afleet.launcher import service as launcher_service
from afleet.launcher.service import ProjectChoice
from afleet.pack.paths import get_local_paths

# The terminal's own palette, which suits both light and dark themes.
STYLE = {
    "accent": "ansicyan bold",
    "quiet": "ansibrightblack",
    "mail": "ansimagenta bold",
    "attention": "ansiyellow",
    "chosen": "bold",
    "match": "ansicyan underline",
}
KEY_OFFSETS = {"up": -1, "c-p": -1, "s-tab": -1, "down": 1, "c-n": 1, "tab": 1, "pageup": -10, "pagedown": 10}
MAX_NAME_WIDTH = 32
GIT_WIDTH = 26


def fit_to_width(text: str, width: int) -> str:
    """Return `text` as one line, truncated or padded to `width` columns."""
    text = " ".join(text[: width * 4].split()).translate(CONTROL_ESCAPES)
    if get_cwidth(text) > width:
        while text and get_cwidth(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - get_cwidth(text))


class Picker:
    def __init__(self, choices: list[ProjectChoice]) -> None:
        self.choices = choices
        self.index = 0
        self.matches = launcher_service.filter_choices("", choices)
        self.git_statuses: dict[str, git_status.GitStatus | None] = {}
        name_widths = [get_cwidth(TABLE_HEADERS[0]), *(get_cwidth(choice.name) for choice in choices)]
        self.name_width = min(MAX_NAME_WIDTH, max(name_widths))
        self.query = Buffer(multiline=False, on_text_changed=self._filter_choices)
        prompt = BufferControl(self.query, [BeforeInput("Open > ", "class:accent")])
        rows = FormattedTextControl(self._render_rows, get_cursor_position=lambda: Point(0, self.index))
        windows = [
            Window(prompt, height=1),
            Window(FormattedTextControl(self._render_header), height=1),
            Window(rows),
            Window(height=1, char="─", style="class:quiet"),
            Window(FormattedTextControl(self._render_footer), height=3),
        ]
        self.app: Application[ProjectChoice | None] = Application(
            Layout(HSplit(windows)),
            style=Style.from_dict(STYLE),
            key_bindings=self._create_key_bindings(),
            full_screen=True,
            min_redraw_interval=0.02,
        )
        self.app.ttimeoutlen = 0.05  # the default delays Escape by half a second

    def _create_key_bindings(self) -> KeyBindings:
        keys = KeyBindings()
        for key in KEY_OFFSETS:
            keys.add(key)(self._move_selection)
        for key in ("escape", "c-c", "c-d"):
            keys.add(key, eager=True)(lambda event: self.app.exit(result=None))
        keys.add("enter")(self._accept_selection)
        return keys

    def _move_selection(self, event: KeyPressEvent) -> None:
        key = event.key_sequence[0].key
        step = 1 if key == "c-i" else KEY_OFFSETS[key]  # a terminal sends Tab as Ctrl-I
        self.index = max(0, min(len(self.matches) - 1, self.index + step))

    def _accept_selection(self, event: KeyPressEvent) -> None:
        if self.matches:
            self.app.exit(result=self.matches[self.index][0])

    def _filter_choices(self, query: Buffer) -> None:
        self.matches = launcher_service.filter_choices(query.text, self.choices)
        self.index = 0

    def _format_columns(self, texts: tuple[str, ...]) -> list[str]:
        widths = [self.name_width, 3, 4, GIT_WIDTH]
        widths.append(max(1, self.app.output.get_size().columns - sum(widths) - 12))
        return [fit_to_width(text, width) + "  " for text, width in zip(texts, widths, strict=True)]

    def _render_header(self) -> StyleAndTextTuples:
        return [("class:quiet", "  " + "".join(self._format_columns(TABLE_HEADERS)))]

    def _render_rows(self) -> StyleAndTextTuples:
        parts: StyleAndTextTuples = []
        screen_height = self.app.output.get_size().rows
        for index, (choice, matched_indexes) in enumerate(self.matches):
            if abs(index - self.index) < screen_height:  # other rows cannot be visible
                parts += self._render_row(choice, matched_indexes, index == self.index)
            parts.append(("", "\n"))
        return parts[:-1] or [("class:quiet", "  No project matches.")]

    def _render_row(
        self, choice: ProjectChoice, matched_indexes: list[int], is_selected: bool
    ) -> StyleAndTextTuples:
        status = self.git_statuses.get(choice.name)
        texts = format_cells(choice, status, choice.name not in self.git_statuses)
        name, priority, mail, git, handover = self._format_columns(texts)
        style = "class:chosen " if is_selected else ""
        if not choice.present:
            style += "class:quiet "
        name_fragments: StyleAndTextTuples = [
            (style + "class:match" if index in matched_indexes else style, letter)
            for index, letter in enumerate(name)
        ]
        return [
            ("class:accent", "> " if is_selected else "  "),
            *name_fragments,
            (style, priority),
            ("class:mail", mail),
            ("class:attention" if status and status.changed else "class:quiet", git),
            (style, handover),
        ]

    def _render_footer(self) -> StyleAndTextTuples:
        width = self.app.output.get_size().columns - 2
        location = handover = ""
        verb = "open"
        if self.matches:
            choice = self.matches[self.index][0]
            location = get_local_paths().shorten_path(choice.directory)
            if choice.repo:
                location += f" · {choice.repo}"
            verb = "open" if choice.present else "clone"
            handover = "" if choice.priority <= launcher_service.NO_PRIORITY else "No handover yet."
            if choice.handover:
                handover = f"On {choice.handover.machine}: {choice.handover.summary}"
        keys = f"{len(self.matches)}/{len(self.choices)} · type to filter · ↑↓ move · Enter {verb} · Esc quit"
        lines = (("class:accent", location), ("", handover), ("class:quiet", keys))
        return [(style, f"  {fit_to_width(text, width)}\n") for style, text in lines]

    def _set_git_status(self, name: str, status: git_status.GitStatus | None) -> None:
        self.git_statuses[name] = status
        self.app.invalidate()

    def run(self) -> ProjectChoice | None:
        scanner = git_status.GitStatusScanner(
            {choice.name: choice.directory for choice in self.choices if choice.present}
        )
        try:
            return self.app.run(
                pre_run=threading.Thread(target=scanner.run, args=[self._set_git_status]).start
            )
        finally:
            scanner.stop()
