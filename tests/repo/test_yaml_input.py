"""Parsing of hand-written vars, front matter and YAML aliases."""

import time

import pytest

from afleet.render import markdown
from afleet.repo import formats


def render_template(render_repo, template, fleet_vars, machine_vars="{}"):
    rendered = render_repo(
        {
            "inventory/fleet.yaml": f"vars:\n  {fleet_vars}\n",
            "inventory/machines.yaml": f"machines: {{laptop: {{vars: {machine_vars}}}}}",
            "overlays/all/claude/out.j2": template,
        }
    )
    return rendered.errors or rendered.read_text("out")


@pytest.mark.parametrize(
    "text", ["NO", "no", "on", "Off", "true", "False", "3.10", "0644", "22:22", "2026-01-31", "1e3", "1_000"]
)
def test_a_var_is_printed_as_typed(render_repo, text):
    template = "{{ vars.a }} {{ vars.b.c[0] | quote }} {{ '' ~ vars.d }}"
    fleet_vars = f"a: {text}\n  b:\n    c:\n    - {text}"
    assert render_template(render_repo, template, fleet_vars, f"{{d: {text}}}") == f"{text} {text} {text}"


def test_a_boolean_var_is_still_a_boolean(render_repo):
    template = "{{ 'on' if vars.gpu else 'off' }} {{ vars | tojson }} {{ vars.gpu is false }}"
    assert render_template(render_repo, template, "gpu: no") == 'off {"gpu": false} True'


def test_an_upper_case_word_in_vars_is_a_warning(render_repo):
    rendered = render_repo({"inventory/fleet.yaml": "vars:\n  gpu: no\n  country: NO\n"})
    assert rendered.warnings.startswith("inventory/fleet.yaml:3: vars.country")
    assert "gpu" not in rendered.warnings


def test_an_empty_var_is_absent(render_repo):
    template = "{{ vars.editor }} {{ vars.proxy | default('direct') }} {{ vars | list | join }}"
    template += "{% if vars.proxy or vars.proxy is defined %}!{% endif %}"
    output = render_template(render_repo, template, "editor: vim\n  proxy:", "{editor: }")
    assert output == "vim direct editor"


@pytest.mark.parametrize(
    "expression",
    ["vars.a", "vars.a | tojson", "vars.a | quote", "vars.get('a')", "vars.b.c", "vars.d[0]", "'' ~ vars.a"],
)
def test_printing_an_empty_var_is_an_error(render_repo, expression):
    errors = render_template(render_repo, f"{{{{ {expression} }}}}", "a: #ff8800\n  b: {c: }\n  d: [~]")
    assert errors.startswith("overlays/all/claude/out.j2:1: ")
    assert "is empty" in errors


def test_a_var_may_have_the_name_of_a_dict_method(render_repo):
    assert render_template(render_repo, "{{ vars.keys }}", "keys: vi") == "vi"


@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("description: Use for SQL.  # a comment", "Use for SQL."),
        ('"description": "Use \\"SQL\\" \\u00e9"', 'Use "SQL" é'),
        ("description : 'It''s SQL'", "It's SQL"),
        ("description: >2-\n  Use\n\n  for SQL", "Use for SQL"),
        ("{name: sql, description: Use for SQL}", "Use for SQL"),
        ("  name: sql\n  description: Use for SQL", "Use for SQL"),
        ("name: &name Use for SQL\ndescription: *name", "Use for SQL"),
        ("description: no", "no"),
        ("name: sql\ndescription:\xa0Use for SQL", "Use for SQL"),
        ("description: Use when: SQL\nargument-hint: [a] [b]", "Use when: SQL"),
        ("description: Use when: SQL\n  changes", "Use when: SQL changes"),
        ("description: ''", "Use for sql work: Title"),
        ("description: # later", "Use for sql work: Title"),
        ("{name: sql}", "Use for sql work: Title"),
        ("  name: sql", "Use for sql work: Title"),
        ("# only a comment", "Use for sql work: Title"),
    ],
)
def test_skill_description_is_parsed_in_any_yaml_style(render_repo, front_matter, expected):
    files = {
        "inventory/fleet.yaml": "apps: [gemini]",
        "layers/domains/sql/SKILL.md": f"---\n{front_matter}\n---\n# Title\n",
    }
    rendered = render_repo(files)
    page = markdown.parse_page(rendered.read_text("skills/fleet/skills/sql/SKILL.md").encode())
    assert page.get_field("description") == expected
    portable = rendered.builder.get_file("/home/dev/.gemini/extensions/fleet/skills/fleet-sql/SKILL.md").data
    assert formats.parse_yaml(portable.split(b"---")[1])["description"] == expected
    assert not rendered.warnings


@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("paths:\n- a/**\n# b\n- '*.c'", "a/**, *.c"),
        ("'paths': [a/**]", "a/**"),
        ("paths: **/*.{ts,tsx}", "**/*.{ts,tsx}"),
        ("paths:\n  - **/*.sql\n  - '*.c'", "**/*.sql, *.c"),
        ("paths: []", ""),
        ("paths: null", ""),
        ("meta:\n  paths: a", ""),
    ],
)
def test_paths_field_is_parsed_in_any_yaml_style(front_matter, expected):
    assert markdown.parse_page(f"---\n{front_matter}\n---\nText".encode()).get_field("paths") == expected


@pytest.mark.parametrize(
    ("value", "expected_file_count"),
    [("True", 0), ("'true'", 0), ("yes # mine", 0), ("true\n@broken", 0), ("false", 1)],
)
def test_manual_skill_is_not_deployed_to_other_apps(render_repo, value, expected_file_count):
    skill = f"---\ndisable-model-invocation: {value}\n---\nShip it."
    rendered = render_repo({"inventory/fleet.yaml": "apps: [gemini]", "layers/domains/ship/SKILL.md": skill})
    assert sum("/fleet-ship/" in path for path in rendered.builder.targets) == expected_file_count


@pytest.mark.parametrize(
    "text",
    [
        "---\nJust prose.\n---\nText",
        "---\na: b\n c\n\td: [\n}\n---\n",
        "---\npaths: a\nText",
        "---\npath: a\n---\n",
    ],
)
def test_unusable_front_matter_is_a_warning(render_repo, text):
    rendered = render_repo({"layers/global/a.md": text})
    assert not rendered.errors
    assert rendered.warnings.startswith("layers/global/a.md:")


def make_nested_aliases(first, template):
    levels = (f"k{n + 1}: &k{n + 1} {template % ', '.join([f'*k{n}'] * 9)}\n" for n in range(5))
    return f"k0: &k0 {first}\n" + "".join(levels)


@pytest.mark.parametrize(
    "text",
    [
        make_nested_aliases("x" * 9000, "[%s]"),
        make_nested_aliases("{%s: 1}" % ("x" * 900), "{<<: [%s]}"),
        "a: &a [*a]",
    ],
    ids=["strings", "merges", "cycle"],
)
def test_excessive_alias_expansion_is_rejected_quickly(text):
    start = time.process_time()
    with pytest.raises(formats.ParseError, match="aliases expand"):
        formats.parse_yaml(text.encode())
    assert time.process_time() - start < 0.5


@pytest.mark.parametrize("text", ["a: !!bool maybe", "a: !!set {b}", "a: !!omap [b: 1]", "a: !!map b"])
def test_tag_for_a_non_json_type_is_rejected(text):
    with pytest.raises(formats.ParseError):
        formats.parse_yaml(text.encode())


@pytest.mark.parametrize("number", ["1e999", "-1e999", "NaN", "9" * 5000], ids=lambda text: text[:6])
def test_out_of_range_json_number_is_rejected(render_repo, number):
    errors = render_repo({"overlays/all/settings.json": f'{{"x": {number}}}'}).errors
    assert errors.startswith("overlays/all/settings.json")
    assert number[:6] in errors
