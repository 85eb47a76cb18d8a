"""Hand-written files in the fleet repo are parsed leniently, or rejected with the cause."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("hooks/hooks.yaml", 'guards: {boundary: {strict: "true"}}\n', "Remove the quotes."),
        ("overlays/all/packages.yaml", "```\npackages: [jq]\n```\n", "YAML. Remove the Markdown fence"),
        ("layers/global/tone.md", "Be brief.\n".encode("utf-16-le"), "Save it as UTF-8."),
    ],
)
def test_parse_error_names_the_cause(machine, path, content, cause):
    machine.write_repo_file(path, content)
    assert cause in machine.run_afleet("deploy", "--dry-run", expected_exit_code=1).stderr


def test_front_matter_is_parsed_with_cr_line_endings(machine):
    machine.write_repo_file("layers/domains/sql/style.md", '---\rpaths: ["*.sql"]\r---\rUpper case.\r')
    machine.run_afleet("deploy", "--files-only")
    assert "Upper case." in (machine.claude / "rules/fleet/domains/sql/style.md").read_text()
