"""The entry point of convergence: take a request and return its outcome, locally or over SSH."""

from __future__ import annotations

import binascii
import copy
import os

from .. import client_plugins, files, homes
from ..errors import AfleetError
from ..verify import health
from . import disk_state, ownership, released, relocation, verification
from .compare import UNAPPLIED_ACTIONS
from .digest_cache import DigestCache
from .documents import FORMATS
from .excludes import find_retained_lines
from .goal import build_goal, build_policy
from .held_settings import hold_back_settings
from .messages import Bundle, Outcome, Request
from .plan import Planner
from .receipt import (
    CLAIMS_FILE,
    JOURNAL_FILE,
    RELEASED_FILE,
    Receipt,
    ReceiptStore,
    create_empty_receipt,
)
from .step import Step, is_directory_missing
from .write_errors import MISSING_COPY


def handle_request(request: Request, previous_runs: list[Convergence] | None = None) -> Outcome:
    """Plan `request`, and apply the plan if the request says so.

    A caller that plans and then applies passes the same `previous_runs` list twice, to reuse the plan.
    """
    request, held_changes = hold_back_settings(request)
    outcome = _execute_with_lock(request, previous_runs)
    outcome["changes"] += held_changes
    is_deployed = outcome["applied"] or not outcome["pending"]
    if missing_plugins := client_plugins.find_missing_in_bundle(request["bundle"], is_deployed):
        outcome["missing_plugins"] = missing_plugins
    return outcome


def _execute_with_lock(request: Request, previous_runs: list[Convergence] | None) -> Outcome:
    state_directory = request["bundle"]["state"]
    lock_path = state_directory + "/deploy.lock"
    try:
        # A plan writes nothing, not even the lock file, but it waits for a running deploy.
        if request.get("apply") or os.path.exists(lock_path):
            with files.Lock(lock_path):
                outcome = Convergence(request).execute(previous_runs)
                if "state_key" in request and _is_complete(outcome):
                    disk_state.save_state(request["bundle"], request["state_key"])
                return outcome
        return Convergence(request).execute(previous_runs)
    except OSError as error:
        path = error.filename or state_directory
        raise AfleetError(f"{path}: {error.strerror}. Fix the cause, then try again.") from None


def _is_complete(outcome: Outcome) -> bool:
    """Return whether `outcome` is of a deploy that left nothing to do or to report."""
    has_unapplied_changes = any(change["action"] in UNAPPLIED_ACTIONS for change in outcome["changes"])
    hooks = outcome["hooks"]
    return outcome["applied"] and not has_unapplied_changes and hooks is not None and not hooks["problems"]


def make_undo_request(
    kind: str, state_directory: str, *, apply: bool, force: bool, diff: bool = False
) -> Request:
    """Return a "rollback", "revert" or "uninstall" request. Its targets come from the machine's records."""
    bundle = Bundle(machine="", state=state_directory, pack="", python="", targets={}, excludes={})
    return Request(bundle=bundle, undo=kind, apply=apply, force=force, diff=diff)


def _list_written_paths(steps: list[Step]) -> list[str]:
    return [step.path for step in steps if step.has_writes]


class Convergence:
    """The processing of one request. The constructor loads the machine's records and writes nothing."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.undo_kind = request.get("undo", "")  # empty for a deploy
        self.state_directory = request["bundle"]["state"]
        self.store = ReceiptStore(self.state_directory, request.get("afleet", ""))
        self.stored_receipt = self.store.load() or create_empty_receipt()
        self.journal = self.store.load(JOURNAL_FILE)  # exists only after a killed run
        if self.journal:
            from .recover import recover_receipt

            self.stored_receipt = recover_receipt(self.stored_receipt, self.journal)
        self.goal = build_goal(request, self.store, self.stored_receipt, self.journal)
        receipt = relocation.follow_moved_projects(self.stored_receipt, self.store.home)
        self.receipt = relocation.match_aliases(receipt, self.goal["targets"])
        self.policy = build_policy(request, self.receipt, self.goal)

        self.stored_claims = self.store.load(CLAIMS_FILE) or create_empty_receipt()
        self.claims = copy.deepcopy(self.stored_claims)
        if not self.undo_kind:
            released.reclaim_released(self.store, self.claims, self.receipt, self.goal["targets"])
            if self.policy.unattended:
                ownership.claim_granting_originals(self.claims["targets"], self.receipt, self.goal["targets"])
        self._check_preconditions()

        self.deployed_hooks = verification.DeployedHooks(self.state_directory, self.receipt, self.goal)
        self.planner = Planner(self.store, self.receipt["targets"], self.policy, self.claims["targets"])
        self.backups: dict[str, str] = {}
        self.steps: list[Step] = []
        self.hook_health: health.HookHealth | None = None

    def _check_preconditions(self) -> None:
        relocation.check_links(self.receipt, self.goal, self.store.home)
        if self.policy.unattended and self.store.is_receipt_lost:
            raise AfleetError(
                "The receipt is lost, so an unattended deploy could restore a permission that you "
                "deleted. Run `afleet deploy`."
            )
        if self.policy.keep_originals:
            relocation.check_plugin_unmoved(
                verification.get_plugin_directory(self.receipt), verification.get_plugin_directory(self.goal)
            )

    def has_unsupported_formats(self) -> bool:
        """Return whether a target has a format that only a full afleet installation can edit."""
        targets = [*self.receipt["targets"].values(), *self.goal["targets"].values()]
        return any(target["format"] != "file" and target["format"] not in FORMATS for target in targets)

    def execute(self, previous_runs: list[Convergence] | None = None) -> Outcome:
        self.steps = self._plan_steps([] if previous_runs is None else previous_runs)
        steps = self.steps
        has_writes = self._has_writes(steps)
        is_pending = (
            has_writes or self.store.is_receipt_lost or self._build_receipt(steps) != self.stored_receipt
        )
        if self.undo_kind == "uninstall" and self.claims["targets"]:
            is_pending = True
        if self.deployed_hooks.plugin and not self.undo_kind:
            is_checked_later = has_writes or self.request.get("apply")
            if self.request.get("check_hooks") or not is_checked_later:
                self.hook_health = self.deployed_hooks.get_health()
            is_pending = is_pending or not self.deployed_hooks.is_verified or self._is_repair_forced()

        missing_blobs = self._find_missing_blobs(steps)
        should_apply = bool(self.request.get("apply")) and is_pending and not missing_blobs
        if should_apply:
            self._check_concurrent_deploy()
            steps = self._apply_steps(steps)
        outcome = Outcome(
            changes=[],
            pending=is_pending,
            applied=should_apply,
            needs=missing_blobs,
            deployed=self.receipt["origin"],
            machine=self.receipt["machine"],
            adoption_commits=self._list_adoption_commits(),
            hooks=self.hook_health,
        )
        if any(step.changes for step in steps):
            from .describe import describe_steps

            get_content = self._get_content if self.request.get("diff") else None
            outcome["changes"] = describe_steps(
                steps, get_content, self.backups, self.policy, self.store.home
            )
        return outcome

    def _plan_steps(self, previous_runs: list[Convergence]) -> list[Step]:
        # Reusing a plan is safe, because each write first checks that its file is unchanged.
        previous = previous_runs.pop() if previous_runs else None
        previous_runs.append(self)
        if previous and not self.journal and previous._get_inputs() == self._get_inputs():
            self.planner.retained_lines = previous.planner.retained_lines
            self.planner.digest_cache = previous.planner.digest_cache
            return previous.steps
        self.planner.digest_cache = DigestCache(self.state_directory, is_trusted=not self.policy.force)
        desired = self.goal["targets"]
        claimed_paths = [
            path
            for path, target in self.claims["targets"].items()
            if any(map(self.policy.needs_step, target["slots"].values()))
        ]
        owned_paths = dict.fromkeys([*self.receipt["targets"], *claimed_paths])
        removed_paths = [path for path in owned_paths if path not in desired]
        # The plan for info/exclude depends on which project files remain.
        deployed = self.receipt["targets"]
        project_steps = {
            path: self.planner.plan_step(path, None)
            for path in removed_paths
            if "checkout" in deployed.get(path, ())
        }
        self.planner.retained_lines = find_retained_lines(project_steps.values(), deployed)
        return [
            project_steps.get(path) or self.planner.plan_step(path, desired.get(path))
            for path in [*removed_paths, *desired]
        ]

    def _get_inputs(self) -> tuple[object, ...]:
        return self.receipt, self.goal, self.claims, self.policy

    def _has_writes(self, steps: list[Step]) -> bool:
        """Return whether `steps`, or a killed run that this one completes, change any target."""
        return bool(self.journal) or any(step.has_writes for step in steps)

    def _get_content(self, digest: str) -> bytes | None:
        blob = self.request.get("blobs", {}).get(digest)
        return self.store.read_copy(digest) if blob is None else binascii.a2b_base64(blob)

    def _list_adoption_commits(self) -> list[str]:
        claims = (claim for target in self.claims["targets"].values() for claim in target["slots"].values())
        return sorted(
            {claim["commit"] for claim in claims if claim["commit"] and self.policy.is_fresh(claim)}
        )

    def _is_repair_forced(self) -> bool:
        is_damaged = self.hook_health and self.hook_health["is_damaged"]
        return bool(self.request.get("force") and (is_damaged or self.request.get("apply")))

    def _check_concurrent_deploy(self) -> None:
        if "after" not in self.request:
            return
        if self.receipt["origin"] not in (self.request["after"], self.goal["origin"]):
            raise AfleetError("Another deploy reached this machine in the meantime. Run this one again.")

    def _find_missing_blobs(self, steps: list[Step]) -> list[str]:
        """Return the digests of the content that `steps` write or diff and that the request lacks."""
        if self.undo_kind:
            return []
        digests = set()
        for step in steps:
            target = self.goal["targets"].get(step.path)
            if not step.changes or step.error or not target or target["format"] != "file":
                continue
            if step.has_writes or self.request.get("diff"):
                digests.add(target["slots"][""]["value"][0])
        return sorted(digests.difference(self.request.get("blobs", {})))

    def _build_receipt(self, steps: list[Step]) -> Receipt:
        """Return the receipt that results from `steps`."""
        receipt = self.goal.copy()
        receipt["targets"] = {step.path: step.record for step in steps if step.record}
        receipt["folders"] = self.receipt["folders"]
        return receipt

    def _compute_serial(self, applied_steps: list[Step]) -> int:
        """Return the serial of the receipt that this run ends with."""
        serial = self.goal["serial"]
        if not self.undo_kind:
            return serial + 1 if self._has_writes(applied_steps) else serial
        if self.undo_kind == "uninstall":
            return serial
        # An incomplete rollback keeps the current serial, or a retry would go back one deploy further.
        is_incomplete = any(
            change.action in UNAPPLIED_ACTIONS
            for step in applied_steps
            if step.error != MISSING_COPY
            for change in step.changes
        )
        return serial + 1 if is_incomplete else serial

    def _apply_steps(self, steps: list[Step]) -> list[Step]:
        """Write `steps` and the new receipt. Return the steps as they took effect."""
        from . import apply

        are_hooks_intact = self._are_hooks_intact()
        planned_receipt = self._build_receipt(steps)
        can_revert = not self.undo_kind and self.deployed_hooks.can_revert(
            self.store, planned_receipt, is_interrupted=bool(self.journal)
        )
        self._prepare_records()
        complete_check = verification.start_verification(
            self.state_directory,
            planned_receipt,
            _list_written_paths(steps),
            rebuild=not are_hooks_intact,
            force=self.policy.force,
        )
        directories = self._write_journal(steps)
        writer = apply.StepWriter(self.planner, self._get_content, self.receipt["serial"])
        self.backups = writer.backups
        applied_steps, directories = writer.write_steps(steps, self.goal["targets"], directories)
        receipt = self._build_receipt(applied_steps)
        receipt["folders"] = directories
        receipt["serial"] = self._compute_serial(applied_steps)
        # Verify before the journal is removed, so that the deploy after a kill verifies and can revert.
        problems = None
        if plugin := verification.get_plugin_directory(receipt):
            problems = complete_check(receipt, _list_written_paths(applied_steps))
            self.hook_health = health.get_hook_health(self.state_directory, plugin, problems)

        has_errors = any(step.error for step in applied_steps)
        keeps_claims = self.claims["targets"] and (self.undo_kind != "uninstall" or has_errors)
        if not keeps_claims and all(map(is_directory_missing, receipt["targets"].values())):
            self._remove_records()
            return applied_steps
        self.store.save(receipt)
        files.remove_file(self.store.get_path(JOURNAL_FILE))
        if can_revert and (builtin_problems := verification.select_builtin_problems(receipt, problems)):
            outcome = self._revert_deploy()
            raise AfleetError(verification.describe_revert(builtin_problems, outcome["hooks"]))
        self.store.trim_history(receipt["serial"])
        if self.planner.digest_cache:
            self.planner.digest_cache.save()
        return applied_steps

    def _are_hooks_intact(self) -> bool:
        """Return whether the deployed hooks' last full check still holds for the files that stay."""
        is_same_location = (self.goal["python"], self.goal["pack"]) == (
            self.receipt["python"],
            self.receipt["pack"],
        )
        return (
            self.deployed_hooks.is_verified and is_same_location and not (self.journal or self.policy.force)
        )

    def _prepare_records(self) -> None:
        """Clean up after a killed run or a lost receipt, and save the claims and the identity."""
        from . import apply

        claims = self.claims["targets"]
        if self.journal:
            apply.remove_staging_files({*self.journal["targets"], *self.receipt["targets"], *claims})
            self.store.save(self.receipt)
        elif self.store.is_receipt_lost or self.receipt == create_empty_receipt():
            self.store.back_up_unrecorded_originals(self.receipt, self.claims)
        ownership.update_claims(claims, self.receipt["targets"])
        if self.undo_kind == "uninstall":
            ownership.renew_claims(claims, self.receipt["serial"])
        if claims and self.claims != self.stored_claims:
            self.store.save(self.claims, CLAIMS_FILE)
        if not self.undo_kind:
            files.remove_file(self.store.get_path(RELEASED_FILE))
        self.store.encrypt_pending_copies()
        if self.goal["pack"]:
            homes.save_identity(self.state_directory, self.store.home, self.goal["machine"] or "")

    def _write_journal(self, steps: list[Step]) -> list[str]:
        """Record what `steps` will write. Return all directories that afleet will then have created."""
        from . import apply

        journal = self._build_receipt(steps)
        journal["folders"] = sorted({*self.receipt["folders"], *apply.find_missing_directories(steps)})
        if self._has_writes(steps):
            if not self.undo_kind:
                apply.save_to_history(self.store, self.receipt, steps)
            self.store.save(journal, JOURNAL_FILE)
        return journal["folders"]

    def _revert_deploy(self) -> Outcome:
        request = make_undo_request("revert", self.state_directory, apply=True, force=False)
        request["afleet"] = self.request.get("afleet", "")
        request["unattended"] = self.policy.unattended
        return Convergence(request).execute()

    def _remove_records(self) -> None:
        """Remove the deploy's records once afleet owns nothing on the machine."""
        self.store.back_up_unrecorded_originals(self.receipt, self.claims)
        released.save_released(self.store, self.claims)
        self.store.remove_all()
