"""The shared-file formats that need a library outside the pack. Each is imported when a file needs it."""

from afleet.pack.converge.documents import FORMATS, Document
lazy from afleet.deploy.formats.toml_file import TomlDocument
lazy from afleet.deploy.formats.yaml_file import YamlDocument


def register_formats() -> None:
    """Add TOML and YAML to the formats that the pack can edit in this process. This is idempotent."""
    FORMATS.update(toml=_load_toml, yaml=_load_yaml)


def _load_toml(data: bytes | None, created_containers: list[list[str]]) -> Document:
    return TomlDocument(data, created_containers)


def _load_yaml(data: bytes | None, created_containers: list[list[str]]) -> Document:
    return YamlDocument(data, created_containers)
