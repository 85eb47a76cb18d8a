"""The detector's recall, precision and speed on the labelled forms."""

import json
import random
import sysconfig
import time
from pathlib import Path

import pytest

from afleet.pack import credentials
from afleet.pack.credentials import CERTAIN, DOUBTFUL, MASK, find_spans, mask_credentials
from tests.pack.credentials.forms import ISSUED, LABELLED, ORDINARY, PASSWORDS, expand_form

TOKEN = "ghp_" + "a1B2c3" * 6
SEEDS = range(len(PASSWORDS))


def find_leaks(forms, transform):
    expanded = (expand_form(form, seed) for form in forms for seed in SEEDS)
    return [text for text, fake_values in expanded if any(v in transform(text) for v in fake_values)]


def test_issued_tokens_are_certain_without_a_label():
    assert find_leaks(ISSUED, lambda text: mask_credentials(f"see {text}.", CERTAIN)) == []


def test_labelled_and_positional_credentials_are_masked():
    assert find_leaks(LABELLED, mask_credentials) == []


def test_credentials_are_masked_inside_a_json_string():
    def mask_as_json(text):
        return mask_credentials(json.dumps({"text": f"run\n{text}\n"}))

    assert find_leaks(ISSUED + LABELLED, mask_as_json) == []


def test_masking_is_idempotent():
    masked_texts = [mask_credentials(expand_form(form, 0)[0]) for form in ISSUED + LABELLED]
    assert [text for text in masked_texts if find_spans(text, DOUBTFUL)] == []


def test_ordinary_text_is_unchanged():
    texts = {expand_form(form, seed)[0] for form in ORDINARY for seed in SEEDS}
    assert [text for text in texts if mask_credentials(text) != text] == []


def test_strict_level_passes_ordinary_text():
    texts = [expand_form(form, 0)[0] for form in ORDINARY if not form.startswith("task-")]
    assert [text for text in texts if find_spans(text, DOUBTFUL)] == []


@pytest.mark.parametrize("form", ["password = «word»", "unknown-client -p «mixed12»", "send «mixed40» along"])
def test_doubtful_value_is_found_only_at_the_strict_level(form):
    text, _ = expand_form(form, 0)
    assert mask_credentials(text) == text != mask_credentials(text, DOUBTFUL)


@pytest.mark.parametrize(
    "template",
    ["{}", "${{GH:-{}}}", "first\\n{}", "url=x&a={}", "\x1b[32m{}\x1b[0m", "a%3D{}", "\u0130 {} \u0130"],
)
def test_only_the_token_is_replaced(template):
    assert mask_credentials(template.format(TOKEN)) == template.format(MASK)


def test_long_value_is_masked_to_its_end():
    assert mask_credentials(expand_form('token="«mixed9000»" next', 0)[0]) == f'token="{MASK}" next'


def measure_cpu_seconds(function, argument):
    start = time.process_time()
    function(argument)
    return time.process_time() - start


@pytest.mark.slow
def test_hostile_input_takes_linear_time():
    units = [
        "token=",
        "key ",
        "a",
        "a1-",
        "eyJ-",
        "sk-",
        "://a:",
        "curl -u ",
        "echo a |",
        "cookie: a=b",
        " ",
        "-----BEGIN PRIVATE KEY-----",
        'password="\\',
        "hooks/",
        "\n",
        "login ",
        "pass>",
        "sk_a1",
    ]
    for unit in units:
        short, long = (
            measure_cpu_seconds(lambda text: mask_credentials(text, DOUBTFUL), unit * (size // len(unit)))
            for size in (3_000, 24_000)
        )
        assert long < 20 * short + 0.05, unit


@pytest.mark.slow
def test_masking_changes_under_one_line_in_50_000_of_installed_source():
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    line_count = 0
    changed_lines = []
    for path in random.Random(0).sample(paths, len(paths) // 10):
        text = path.read_text(errors="replace")
        line_count += text.count("\n")
        changed_lines += [(path.name, n) for n in credentials.get_line_numbers(text, find_spans(text))]
    # The sample passwords in docstrings count as errors here, although they have a credential's form.
    assert len(changed_lines) * 50_000 < line_count, changed_lines


def test_prefilter_finds_every_form():
    assert [
        form
        for form in ISSUED + LABELLED
        if not credentials.may_contain_credential(expand_form(form, 0)[0].encode())
    ] == []
    assert not credentials.may_contain_credential(
        json.dumps({"model": "opus", "env": {"MAX_TOKENS": "30000"}}).encode()
    )


@pytest.mark.slow
def test_prefilter_scans_a_large_file_about_as_fast_as_json_parses_it():
    entries = [
        {"display": f"Rename the function in module {index} and run the tests"} for index in range(150_000)
    ]
    data = json.dumps({"history": entries}, indent=2).encode()
    assert not credentials.may_contain_credential(data)
    middle = len(data) // 2
    for text in (TOKEN, "mysql -p" + PASSWORDS[0], f'"DB_PW": "{PASSWORDS[0]}"'):
        assert credentials.may_contain_credential(data[:middle] + f" {text} ".encode() + data[middle:])
    baseline = measure_cpu_seconds(lambda data: json.dumps(json.loads(data), indent=2), data)
    assert measure_cpu_seconds(credentials.may_contain_credential, data) < 2 * baseline
