"""Load secrets/: each secret's age file, and its JSON sidecar with the scope and the actual recipients."""

import hashlib
import json
import re
from typing import NamedTuple

from afleet.repo import schema
from afleet.repo.inventory import ABSOLUTE_PATH
from afleet.repo.model import Fleet, Machine
from afleet.repo.schema import STRING, make_list_validator, make_map_validator, make_record_validator
from afleet.repo.secret_names import DIRECTORY, NAME_PATTERN, get_ciphertext_path, get_sidecar_path
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors

FORMAT = 1
AGE_HEADER = re.compile(rb"age-encryption\.org/v1\n(-> .+\n([A-Za-z0-9+/]*\n)+)+--- [A-Za-z0-9+/]{43}\n")
SIDECAR_FIELDS = {
    "format": schema.make_validator(
        f"{FORMAT}; a higher one needs a newer afleet", lambda value: value == FORMAT
    ),
    "machines": make_list_validator(schema.NAME),
    "overlays": make_list_validator(schema.NAME),
    "recipients": make_map_validator(schema.PUBLIC_KEY, key=schema.NAME),
    "recovery_key": schema.PUBLIC_KEY,
    "known_to": make_list_validator(schema.NAME),
    "sha256": STRING,
}
SIDECAR = make_record_validator(SIDECAR_FIELDS, required=["format"])
SECRET_FILES = make_record_validator(
    {"files": make_map_validator(STRING, key=ABSOLUTE_PATH)}
)  # an overlay's secrets.yaml


class Scope(NamedTuple):
    """The machines that should read a secret: those named, and those with one of the overlays."""

    machines: list[str]
    overlays: list[str]

    def includes_machine(self, machine: Machine) -> bool:
        machine_overlays = {"all", machine.name, *machine.overlays}
        return machine.name in self.machines or not machine_overlays.isdisjoint(self.overlays)

    def restrict_to(self, fleet: Fleet) -> Scope:
        """Return this scope without the machine names that `fleet` lacks."""
        return self._replace(machines=[name for name in self.machines if name in fleet.machines])

    def get_public_keys(self, fleet: Fleet) -> dict[str, str]:
        """Return the public key of each machine in this scope that has one, by machine name."""
        return {
            name: machine.key
            for name, machine in sorted(fleet.machines.items())
            if machine.key and self.includes_machine(machine)
        }


ALL_MACHINES = Scope([], ["all"])


class Secret(NamedTuple):
    name: str
    ciphertext: bytes
    scope: Scope
    recipients: dict[str, str]  # the public keys that the file is encrypted to, by machine name
    recovery_key: str | None
    known_to: list[str]  # every machine that this value was ever encrypted to; git keeps those files
    sha256: str  # of the ciphertext, so that a merge cannot pair it with another file's sidecar

    @property
    def is_intact(self) -> bool:
        return self.sha256 == hashlib.sha256(self.ciphertext).hexdigest()

    def is_readable_by(self, machine: Machine) -> bool:
        return machine.key in self.recipients.values()

    def list_readers(self, fleet: Fleet) -> list[str]:
        return [name for name, machine in fleet.machines.items() if self.is_readable_by(machine)]

    def list_former_readers(self, fleet: Fleet) -> list[str]:
        """Return the machines outside the scope or the fleet that can still read this value from git."""
        machines = fleet.machines
        return [
            name
            for name in self.known_to
            if name not in machines or not self.scope.includes_machine(machines[name])
        ]

    def needs_rekey(self, fleet: Fleet) -> bool:
        desired_keys = self.scope.get_public_keys(fleet), fleet.settings.get("recovery_key")
        return not self.is_intact or (self.recipients, self.recovery_key) != desired_keys

    def format_rekey_advice(self, fleet: Fleet) -> str:
        """Return the instruction that tells the user how to rekey this secret."""
        recovery_advice = "run `afleet secret rekey --recovery-key FILE`"
        readers = " or ".join(self.list_readers(fleet))
        return f"run `afleet secret rekey` on {readers}, or {recovery_advice}" if readers else recovery_advice

    def encode_sidecar(self) -> bytes:
        values = {"format": FORMAT, **self.scope._asdict(), **self._asdict()}
        return json.dumps({name: values[name] for name in SIDECAR_FIELDS}, indent=2).encode() + b"\n"


def parse_scope(sidecar: dict[str, list[str]]) -> Scope:
    return Scope(sidecar.get("machines") or [], sidecar.get("overlays") or [])


def load_secrets(tree: Tree, problems: ValidationErrors) -> dict[str, Secret]:
    secrets = {}
    for path in (path for path in tree if path.startswith(DIRECTORY + "/")):
        match = re.fullmatch(rf"{DIRECTORY}/({NAME_PATTERN})\.(age|json)", path)
        if not match or (match[2] == "age" and not AGE_HEADER.match(tree[path].data)):
            problems.add(
                path,
                "this is neither age ciphertext nor a sidecar. "
                "Move it out of secrets/, and store its value with `afleet secret set NAME`.",
            )
            continue
        name = match[1]
        missing = [
            required_path
            for required_path in (get_ciphertext_path(name), get_sidecar_path(name))
            if required_path not in tree
        ]
        if missing:
            problems.add(path, f"{missing[0]} is missing. Restore it from git, or remove this file too.")
        elif match[2] == "age":
            sidecar = problems.load_cached_document(tree[get_sidecar_path(name)], lambda: SIDECAR)
            secrets[name] = Secret(
                name=name,
                ciphertext=tree[path].data,
                scope=parse_scope(sidecar),
                recipients=sidecar.get("recipients") or {},
                recovery_key=sidecar.get("recovery_key"),
                known_to=sidecar.get("known_to") or [],
                sha256=sidecar.get("sha256") or "",
            )
    return secrets
