"""Edits of hand-written JSONC, TOML and YAML files."""

import copy
import random

import pytest

from afleet.deploy import formats
from afleet.pack.converge import slots
from afleet.pack.converge.documents import DocumentParseError, load_document

formats.register_formats()

FILES = [
    ("jsonc", ""),
    ("toml", ""),
    ("yaml", ""),
    ("jsonc", "// only a remark"),
    ("jsonc", '{"s":{"a":{"command":"http://x/*y*/,}"}},"k":[1,]}'),
    ("jsonc", '/* top { */\n{\n\t"s": { // one\n\t\t"a": {/* two */ "x": 1} /* three */, // four\n\t},\n}\n'),
    ("jsonc", '{\n  "s": {\n    "b": 1 // one\n    , "a": [ // two\n 2]\n // three\n  }\n}'),
    (
        "toml",
        '# one\nk = 1979-05-27 # two\n\n[s.a]\ncommand = "x"\n\n# three\n[other]\nk = nan\n\n[s.z]\nk = 1',
    ),
    ("toml", '[s.a]\ncommand = "x"\n[s.a.env]\nA = "x"\n# one\n'),
    ("toml", 's = { a = { command = "x" } } # one\n'),
    ("toml", 's.a.command = "x"\nk = 1 # one\n[t]\nk = 2\n'),
    ("toml", '[s] # one\na = { command = "x" }\n# two\n[[t]]\nk = 2\n'),
    ("yaml", "# one\ns:\nk: null # two\n"),
    ("yaml", "s: {} # one\nk: |\n  text\n"),
    ("yaml", "---\ns:\n    # one\n    a:\n        args:\n        - x\n# two\nk: 1\n"),
]
TEXTS = ["x", "", 'say "hi"', "C:\\a\\b", "é ✓", "a: b", "no", "1.0", "//", "two\nlines", "${A}"]


@pytest.mark.parametrize(("file_format", "text"), FILES)
@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_edits_preserve_comments_and_unmanaged_keys(file_format, text, encode):
    rng = random.Random(text)
    data = encode(text)
    created_paths = []
    comments = load_document(file_format, data, []).list_comments()
    for _ in range(25):
        document = load_document(file_format, data, created_paths)
        slot = slots.make_key_slot(["s", rng.choice(["a", "b", "with.dot and space"])])
        if document.get(slot, None) is not slots.ABSENT and rng.random() < 0.4:
            document.remove(slot)
        else:
            entry = {"command": rng.choice(TEXTS), "args": rng.sample(TEXTS, 2)}
            entry["env"] = {name: rng.choice(TEXTS) for name in rng.sample("ABC", rng.randint(1, 2))}
            document.put(slot, dict(rng.sample(list(entry.items()), rng.randint(1, 3))))
        expected = copy.deepcopy(document.content)
        data = document.dump()
        after = load_document(file_format, data, [])
        assert {"s": {}} | after.content == {"s": {}} | expected
        assert sorted(after.list_comments()) == sorted(comments)
    assert data.startswith(b"\xef") == encode("").startswith(b"\xef")


@pytest.mark.parametrize(
    ("file_format", "data"),
    [("jsonc", b'{"a": 1'), ("jsonc", b"[]"), ("toml", b"[a"), ("yaml", b"a: [1"), ("toml", b"\xff\xfe")],
)
def test_malformed_file_raises_a_parse_error(file_format, data):
    with pytest.raises(DocumentParseError):
        load_document(file_format, data, [])
