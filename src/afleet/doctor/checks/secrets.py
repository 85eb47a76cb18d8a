"""Check this machine's key, the secrets that it should decrypt, and the recovery key."""

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.repo import pre_commit_hook, tree
from afleet.repo.secret_names import DIRECTORY
from afleet.vault import delivery, fleet_key, keys, store
from afleet.vault.runtime import Vault


def check_vault(context: LocalContext) -> Findings:
    root = context.planner.root
    fleet = context.planner.fleet
    machine = context.machine
    secrets = store.load_secrets(tree.read_directories(root, (DIRECTORY,)))
    if not secrets:
        return
    if not pre_commit_hook.is_hook_installed(root):
        yield Finding("note", pre_commit_hook.ADVICE)
    for name, secret in secrets.items():
        if secret.needs_rekey(fleet):
            yield Finding("note", f'Secret "{name}" is pending: {secret.format_rekey_advice(fleet)}.')
        if (former_readers := secret.list_former_readers(fleet)) and not fleet_key.is_fleet_key(name):
            yield Finding(
                "note", f'Secret "{name}" was once readable on {", ".join(former_readers)}. Replace it.'
            )
    if not any(secret.scope.includes_machine(machine) for secret in secrets.values()):
        return
    key = keys.load_machine_key()
    if not key or key.public != machine.key:
        yield Finding(
            "fail", f"The fleet does not list this machine's key. Run `afleet machine key {machine.name}`."
        )
        return
    readable_names = [name for name, secret in secrets.items() if secret.is_readable_by(machine)]
    for name in readable_names:
        Vault(root, context.paths.config).read_secret(name)  # raises AfleetError if it cannot decrypt
    yield Finding("ok", f"This machine's key opens {len(readable_names)} of the {len(secrets)} secrets.")


def check_secret_files(context: LocalContext) -> Findings:
    for change in delivery.SecretFiles(context.paths).reconcile():
        cause = (
            change["note"] if change["action"] == "error" else "it differs from secrets.yaml. Deploy again"
        )
        yield Finding("fail", f"{context.paths.shorten_path(change['path'])}: {cause}.")


def check_recovery_key(context: LocalContext) -> Findings:
    for path in keys.list_recovery_key_paths(context.paths.home):
        yield Finding(
            "note",
            f"The recovery key {context.paths.shorten_path(path)} opens every secret. "
            "Move it off this machine, such as into a password manager.",
        )
