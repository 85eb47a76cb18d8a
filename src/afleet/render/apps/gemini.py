"""Render Gemini CLI's configuration as one extension, which leaves the user's GEMINI.md unchanged."""

from afleet.render import hooks
from afleet.render.apps import instructions
from afleet.render.builder import GENERATED_SOURCE, BundleBuilder
from afleet.render.layers import REFERENCES_SKILL

MANIFEST = {"name": "fleet", "version": "1.0.0", "contextFileName": "GEMINI.md"}
PREFIXED_REFERENCES_SKILL = instructions.SKILL_PREFIX + REFERENCES_SKILL


def render_gemini_extension(builder: BundleBuilder) -> None:
    if not builder.is_app_enabled("gemini"):
        return
    directory = hooks.get_app_directories(builder)["gemini"] + "/extensions/fleet"
    # Outside the workspace, Gemini CLI reads only the directories of the skills that it has activated.
    plugin_references = f"{builder.paths.plugin}/references/"
    skill_references = f"{directory}/skills/{PREFIXED_REFERENCES_SKILL}/files/"
    references = dict(instructions.iter_references(builder))
    text = instructions.build_global_instructions(builder).replace(plugin_references, skill_references)
    if references:
        text += f"\nActivate the {PREFIXED_REFERENCES_SKILL} skill before you read a reference document.\n"
    builder.add_file(directory + "/GEMINI.md", text.encode(), GENERATED_SOURCE)
    files = [
        (f"{directory}/skills/{path}", source)
        for path, source in instructions.collect_skill_files(builder).items()
    ]
    files += [(skill_references + path, source) for path, source in references.items()]
    for path, source in files:
        data = source.data.replace(plugin_references.encode(), skill_references.encode())
        builder.add_file(path, data, source.origin, source.mode)

    command = hooks.build_pack_command(builder, "gemini:SessionStart", "project_layer")
    registration = hooks.build_registration(builder, "SessionStart", "Gemini project layer", command, "")
    registration.hook["timeout"] *= 1000  # Gemini CLI expects milliseconds
    builder.add_json_file(
        directory + "/hooks/hooks.json", {"hooks": {registration.event: [registration.group]}}
    )
    builder.add_json_file(directory + "/gemini-extension.json", MANIFEST)
