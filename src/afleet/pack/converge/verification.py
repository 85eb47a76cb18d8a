"""Check the hooks before a deploy, and compile and check them after it."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Callable

from .. import hook_failures
from ..verify import health, record
from ..verify.checks import Problems, check_hooks, start_check
from ..verify.registered import find_hooks
from . import bytecode
from .receipt import Receipt, ReceiptStore, get_history_name


def get_plugin_directory(receipt: Receipt) -> str:
    """Return the plugin directory of `receipt`, or an empty string if nothing is deployed."""
    return os.path.dirname(receipt["pack"])


def select_hook_files(receipt: Receipt) -> dict[str, object]:
    """Return the digest and mode of each deployed file that afleet's own hooks depend on."""
    plugin = get_plugin_directory(receipt)
    return {
        path: target["slots"][""]["value"]
        for path, target in receipt["targets"].items()
        if target["format"] == "file" and record.is_hook_file(path, plugin)
    }


def select_builtin_problems(receipt: Receipt, problems: Problems | None) -> Problems:
    """Return the `problems` of afleet's own hooks. A broken user script is no reason to revert a deploy."""
    if not problems:
        return {}
    user_hooks = {hook.name for hook in find_hooks(get_plugin_directory(receipt)) if not hook.is_builtin}
    return {name: cause for name, cause in problems.items() if name not in user_hooks}


class DeployedHooks:
    """The hooks on the machine before a run writes anything."""

    def __init__(self, state_directory: str, receipt: Receipt, goal: Receipt) -> None:
        self.state_directory = state_directory
        self.receipt = receipt
        self.plugin = get_plugin_directory(receipt)
        # Hooks can exist without a receipt, if that was lost or the first deploy was killed.
        if not self.plugin and os.path.isdir(get_plugin_directory(goal)):
            self.plugin = get_plugin_directory(goal)

    @functools.cached_property
    def is_verified(self) -> bool:
        """Whether the hooks' files are as they last passed a full check. Read this before any write."""
        return bool(self.plugin) and record.is_verified(self.state_directory, self.plugin)

    def find_problems(self) -> Problems | None:
        """Probe every hook, or only the guards if no file has changed since the last full check."""
        return check_hooks(self.plugin, self.receipt["targets"], guards_only=self.is_verified)

    def get_health(self) -> health.HookHealth:
        return health.get_hook_health(self.state_directory, self.plugin, self.find_problems())

    def can_revert(self, store: ReceiptStore, new_receipt: Receipt, is_interrupted: bool) -> bool:
        """Return whether the deploy that ends in `new_receipt` replaces working hooks."""
        previous = self.receipt
        if is_interrupted:
            previous = store.load(get_history_name(previous["serial"])) or previous
        hook_files = select_hook_files(previous)
        if not hook_files or "moved_from" in previous or hook_files == select_hook_files(new_receipt):
            return False
        # A killed deploy leaves a mix of two versions, so a probe says nothing about the previous one.
        if self.is_verified or is_interrupted:
            return True
        return not select_builtin_problems(self.receipt, self.find_problems())


def describe_revert(problems: Problems, restored_hooks: health.HookHealth | None) -> str:
    """Return the error message for a deploy that was reverted because of `problems`."""
    is_restored = restored_hooks and not restored_hooks["is_damaged"]
    result = "and the previous hooks stay in force" if is_restored else "but the previous hooks fail too"
    advice = "Correct the cause, in the fleet repo's hooks/ or on the machine, then deploy again."
    return "\n".join([*health.describe_problems(problems), f"The deploy was undone, {result}. {advice}"])


def start_verification(
    state_directory: str, planned_receipt: Receipt, planned_paths: list[str], *, rebuild: bool, force: bool
) -> Callable[[Receipt, list[str]], Problems | None]:
    """Return the function that verifies the hooks after a run, given its receipt and its written paths.

    If the run writes none of the hooks' files, every hook has already passed with the same files. Then only
    the guards are probed again, and that probe starts now, to run concurrently with the writes.
    """
    plugin = get_plugin_directory(planned_receipt)
    if rebuild or any(
        record.is_hook_file(path, plugin) or path.endswith("/hooks.json") for path in planned_paths
    ):
        return functools.partial(_compile_and_check, state_directory, rebuild=rebuild, force=force)
    pending_check = start_check(plugin, planned_receipt["targets"], guards_only=True)

    def complete_check(receipt: Receipt, written_paths: list[str]) -> Problems | None:
        problems = pending_check()
        if select_builtin_problems(receipt, problems):
            record.remove_record(state_directory)
        else:
            _clear_outdated_markers(state_directory, plugin, receipt, written_paths, is_pack_new=False)
        return problems

    return complete_check


def _compile_and_check(
    state_directory: str, receipt: Receipt, written_paths: list[str], *, rebuild: bool, force: bool
) -> Problems | None:
    """Compile the modules in `written_paths`, or all modules with `rebuild`, and probe the hooks.

    With `force`, no bytecode is copied from afleet's installation, where it may be damaged too.
    """
    plugin = get_plugin_directory(receipt)
    record.remove_record(state_directory)
    paths = receipt["targets"].keys() if rebuild else receipt["targets"].keys() & written_paths
    modules = [path for path in paths if path.startswith(receipt["pack"] + "/") and path.endswith(".py")]
    for module in modules:
        # Python trusts bytecode whose header matches the source, however damaged the rest is.
        with contextlib.suppress(OSError):  # the check reports what stays damaged
            bytecode.remove_bytecode(module)
    if not force:
        modules = bytecode.copy_installed_bytecode(receipt["python"], receipt["pack"], modules)
    bytecode.compile_modules(receipt["python"], modules)
    is_pack_new = rebuild or any(record.is_hook_file(path, plugin) for path in written_paths)
    problems = check_hooks(plugin, receipt["targets"])
    if not select_builtin_problems(receipt, problems):
        record.save_record(state_directory, plugin, receipt["python"])
        _clear_outdated_markers(state_directory, plugin, receipt, written_paths, is_pack_new)
    return problems


def _clear_outdated_markers(
    state_directory: str, plugin: str, receipt: Receipt, written_paths: list[str], is_pack_new: bool
) -> None:
    """Clear the failure marker of each hook that this deploy replaced or removed."""
    failing_hooks = hook_failures.list_failing_hooks(state_directory)
    if not failing_hooks:
        return
    unchanged_hooks = set()
    for hook in find_hooks(plugin, receipt["targets"]):
        is_replaced = is_pack_new if hook.is_builtin else not set(hook.argv).isdisjoint(written_paths)
        if not is_replaced:
            unchanged_hooks.add(hook.name)
    hook_failures.clear_markers(
        state_directory, (name for name in failing_hooks if name not in unchanged_hooks)
    )
