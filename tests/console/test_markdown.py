"""The console's Markdown renderer, and its marks for search matches."""

import random
import re
import time
from html.parser import HTMLParser

import pytest

from afleet.console import markdown
from afleet.console.markdown import anchor_best_match, render_markdown, truncate_source

PLAIN_TAGS = "blockquote br code em hr mark ol pre small strong table tbody td th thead tr ul"
ALLOWED_ATTRIBUTES = {tag: {} for tag in PLAIN_TAGS.split()} | {
    "a": {"href": r"(?i)https?://\S+", "rel": "noreferrer"},
    "div": {"class": "scroll"},
    "li": {"value": r"\d+"},
    "p": {"class": "heading|text"},
}
PIECES = [
    *"\n\n\n\n    \t#*_`~[]()<>!\\|&\"'=-:\0\r\u202e\ud800",
    *("\n\n", "\n# ", "\n- ", "\n> ", "\n7. ", "\n```", "\n    ", "**", "](", "![", "\n---\n", "\n[a]: "),
    *("\n|a|b|\n|:-|-:|\n", "<script>", "</p>", "<img src=x onerror=y>", "<!--", "&lt;", "&#x6a;", "<mark>"),
    *(
        "javascript:x",
        "data:text/html,x",
        "//example.org",
        "/signout",
        "<a@example.org>",
        "<ftp://example.org>",
    ),
    *("https://example.org/", "[a](https://example.org/", '"onclick="x', ' "title")', "<HTTP://example.org>"),
    *("[a]()", "[a](javascript:x)", "WORD", "WORD", "WORD", "価格", "ß"),
]


class CheckedDocument(HTMLParser):
    """Asserts that `html` is balanced and within ALLOWED_ATTRIBUTES, and collects its text."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.open_tags = []
        self.seen_tags = set()
        self.feed(str(html))
        self.close()
        assert not self.open_tags

    def handle_starttag(self, tag, attrs):
        patterns = ALLOWED_ATTRIBUTES[tag]
        assert all(re.fullmatch(patterns[name], value) for name, value in attrs), attrs
        assert tag != "a" or [name for name, _ in attrs] == ["href", "rel"]
        self.seen_tags.add(tag)
        if tag not in ("br", "hr"):
            self.open_tags.append(tag)

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag

    def handle_data(self, data):
        self.text += data

    def handle_comment(self, data):
        raise AssertionError(f"a comment was rendered: {data}")


@pytest.mark.parametrize("seed", range(2))
def test_no_input_yields_other_markup_or_loses_a_word(seed):
    generator = random.Random(seed)
    seen_tags = set()
    for _ in range(300):
        source = "".join(generator.choices(PIECES, k=generator.randint(1, 40)))
        query = generator.choice(["", "", "word", "< a amp", "価", "ss"])
        document = CheckedDocument(render_markdown(source, query))
        assert document.text.count("WORD") == source.count("WORD"), source
        seen_tags |= document.seen_tags
    assert seen_tags >= {"a", "li", "mark", "pre", "table", "blockquote"}


@pytest.mark.parametrize(
    "source",
    [
        "Use List<T> and <b>x</b> <!-- y -->",
        "__init__.py, 2*3*4 and src/**/a/**/b",
        r"C:\_build and \.py$ and &amp;",
        "[1]: https://example.org/spec",
        "[a](javascript:alert(1)) ![b](/static/icon.svg) [c](//example.org)",
        "|a|\n|-|\n|b|surplus|",
        "> " * 40 + "deep",
    ],
)
def test_text_stays_as_written(source):
    assert CheckedDocument(render_markdown(source)).text.strip() == source


def test_markdown_is_rendered_without_heading_elements_or_images():
    html = render_markdown('# Plan\n3. **Run** `a<b`\n9. ![chart](https://example.org/a.png "Sales")')
    assert html.replace("\n", "") == (
        '<p class="heading">Plan</p><ol><li value="3"><strong>Run</strong> <code>a&lt;b</code></li>'
        '<li value="9">!<a href="https://example.org/a.png" rel="noreferrer">chart</a>'
        " (https://example.org/a.png Sales)</li></ol>"
    )


@pytest.mark.parametrize(
    "unit",
    [
        "[",
        "[a](",
        "*a **a ",
        "<",
        "> ",
        "- a\n",
        "a\n",
        "`a``",
        "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 400 + "\n",
    ],
    ids=range(9),
)
def test_pathological_input_takes_bounded_cpu_time(unit, monkeypatch):
    monkeypatch.setattr(markdown, "MAX_PARSE_CPU_SECONDS", 0.05)
    source = unit * (100_000 // len(unit)) + "END"
    start_time = time.thread_time()
    assert "END" in render_markdown(source)
    assert time.thread_time() - start_time < 3  # CPU time, with a wide margin


@pytest.mark.parametrize(
    ("query", "source", "expected"),
    [
        ("the retries", "Retrying the upload; it retried.", ["Retrying", "retried"]),
        ("parse config", "`parseConfig` in load_config.py", ["parseConfig", "config"]),
        ("parse_config", "We parse the ParseConfig", ["parse", "ParseConfig"]),
        ("database wrote", "The DB is written", ["DB", "written"]),
        ("価格計算", "税込価格の計算を直す", ["価格", "計算"]),
        ("税", "消費税率", ["税"]),
        ("cafe", "Cafe\u0301 and café", ["Cafe\u0301", "café"]),
        ("STRASSE", "Hauptstraße 1", ["straße"]),
        ("oundin", "**rounding**", ["oundin"]),
        ("amp lt", "a & b < c", []),
        ("<T>", "List<T>", ["&lt;T&gt;"]),
    ],
)
def test_matches_are_marked(query, source, expected):
    assert re.findall("<mark>(.*?)</mark>", render_markdown(source, query)) == expected


def test_anchor_is_on_the_line_with_most_matches():
    documents = [render_markdown(source, "tax rate") for source in ("tax tax", "rate\nthe tax rate")]
    first, second = anchor_best_match(documents)
    assert "id=" not in first
    assert 'the <mark id="match">tax</mark>' in second


def test_preview_ends_at_a_line_break():
    assert truncate_source("ab\ncd\nef", 2, 99) == ("ab\ncd", True)
    assert truncate_source("ab\ncd\nef", 9, 4) == ("ab", True)
    assert truncate_source("abcdef", 9, 4) == ("abcd", True)
    assert truncate_source("ab\ncd", 2, 5) == ("ab\ncd", False)
