"""The names, references and paths of secrets. Launchers import this module, so keep its imports few."""

import re

DIRECTORY = "secrets"  # in the fleet repo, and in a machine's config directory
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
REFERENCE = re.compile(rf"\$\{{secret:({NAME_PATTERN})\}}")
# The deployed form of a reference. It has no `$`, because agent apps expand `${...}` themselves.
PLACEHOLDER = re.compile(rf"\{{afleet-secret:({NAME_PATTERN})\}}")
SET_VARIABLE_PREFIX = "AFLEET_SET_"  # followed by the name of a variable that the launcher sets
HEADER_VARIABLE_PREFIX = (
    "AFLEET_HEADER_"  # followed by the index of a `Name:template` header that the bridge sends
)
# In the config directory it lists the files to write; in the state directory, the files written.
SECRET_FILES_MANIFEST = "secret-files.json"
PENDING_REKEY_FILE = DIRECTORY + "/pending.json"  # in the config directory: the secrets that need a rekey


def get_ciphertext_path(name: str) -> str:
    return f"{DIRECTORY}/{name}.age"


def get_sidecar_path(name: str) -> str:
    return f"{DIRECTORY}/{name}.json"


def replace_references_with_placeholders(text: str) -> str:
    return REFERENCE.sub(r"{afleet-secret:\1}", text)
