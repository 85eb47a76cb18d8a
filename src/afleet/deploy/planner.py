"""Plan a deploy. `status`, dry runs, deploys and the `pyinfra` command all use this one plan."""

import binascii
import functools
import logging
import weakref
from collections.abc import Callable
from typing import Any
lazy from subprocess import Popen

from afleet.deploy import (
    ancestry,
    formats,
    local,
    plugin_plan,
    profile_conflicts,
    real_paths,
    stat_cache,
)
from afleet.deploy.post_deploy import steps
from afleet.deploy.probe import ProbeOutput, build_software_script, select_stable_facts
from afleet.deploy.render_cache import RenderCache
from afleet.deploy.result import Options, Result, make_change
from afleet.deploy.site_file import SITE_FILE
from afleet.deploy.software import requirements
from afleet.pack.converge.compare import PENDING, RESTORE
from afleet.pack.converge.messages import Bundle, Change, Origin, Outcome, Request
from afleet.pack.errors import AfleetError
from afleet.render.facts import parse_facts
from afleet.repo import machine_config, project_files, secret_names, stray_files, tree
from afleet.repo.model import Fleet, SerializedFleet, deserialize_fleet, serialize_fleet
lazy from afleet.deploy import project_layouts
lazy from afleet.pack.project_layouts import list_layout_inputs
lazy from afleet.render import packages, secrets
lazy from afleet.render.builder import BundleBuilder
lazy from afleet.render.bundle import Renderer
lazy from afleet.render.services import list_services
lazy from afleet.repo.schema import format_suggestion
lazy from afleet.repo.validation import ValidationErrors

logger = logging.getLogger(__name__)

type RequestSender = Callable[[Request], Outcome]
# The fields of a NamedTuple, as the plain tuple that the cache can store.
type Fields = tuple[Any, ...]
# The fleet and its warnings. They share a cache entry so that they always match.
type ValidationEntry = tuple[SerializedFleet, list[str]]


def _close_pipes(process: Popen[bytes]) -> None:
    for pipe in (process.stdout, process.stderr):
        if pipe:
            pipe.close()


class DeployPlanner:
    """A snapshot of the fleet repo at `root`, from which each machine's bundle and plan are made.

    Validation results and bundles are cached, so an unchanged repo is neither parsed nor rendered. In a
    changed repo, the source cache has the results for the unchanged files.
    """

    def __init__(self, root: str, options: Options) -> None:
        self.root = root
        self.options = options
        formats.register_formats()  # a bundle can have TOML and YAML targets
        stat_cache.wait_for_timestamp_tick()
        local.start_probe()
        self._git_status = ancestry.start_git_status(root)
        # Not every command reads `origin`. Under gevent, a pipe that is still open
        # at interpreter shutdown is finalized after gevent's modules, which prints a traceback.
        weakref.finalize(self, _close_pipes, self._git_status)
        self._local_name = machine_config.get_machine_name()
        self._read_paths: set[str] = set()
        self._tree = tree.read_tree(root, self._read_paths)
        self._pack = tree.read_pack(self._read_paths)
        self._cache = RenderCache(self._tree, self._pack, store=not options.dry_run)
        self._builders: dict[str, BundleBuilder] = {}
        self._real_paths_fact: ProbeOutput | None = None

    @functools.cached_property
    def origin(self) -> Origin:
        return ancestry.read_origin(self._git_status)

    @functools.cached_property
    def warnings(self) -> list[str]:
        """Messages about configuration that has no effect, or an unintended one. They stop no deploy."""
        _, validation_warnings = self._validation_entry
        return [*validation_warnings, *stray_files.find_stray_files(self.root)]

    @functools.cached_property
    def fleet(self) -> Fleet:
        serialized_fleet, _ = self._validation_entry
        return deserialize_fleet(serialized_fleet)

    @property
    def this_machine(self) -> str | None:
        """The local machine's name, or None if the inventory does not list it."""
        return self._local_name if self._local_name in self.fleet.machines else None

    @property
    def software_probe_script(self) -> str:
        """The script that lists a machine's software. It is empty if this deploy installs none."""
        if self.options.files_only or not requirements.is_installation_enabled():
            return ""
        has_package_lists = any("/packages.yaml" in path for path in self._tree)
        return build_software_script(list_packages=has_package_lists)

    def validate(self) -> Fleet:
        """Return the fleet, or raise an AfleetError that lists every problem in the repo."""
        return self.fleet

    def select_machines(self, names: list[str]) -> list[str]:
        """Return `names` without duplicates, or all machines if it is empty. Raise for an unknown name."""
        machines = self.fleet.machines
        for name in names or [self._local_name]:
            if name in machines:
                continue
            details = f"{format_suggestion(name, machines)}\nKnown machines: {', '.join(machines)}."
            if names:
                raise AfleetError(f'inventory/machines.yaml has no machine "{name}".{details}')
            raise AfleetError(
                f'inventory/machines.yaml has no machine "{name}", which is the local machine\'s name.'
                f"{details}\nIf it is waiting to join, run `afleet machine approve {name}` on one of those, "
                "then `afleet sync` here.\n"
                f"If it is one of those, run `afleet init {self.root} --machine NAME`."
            )
        return list(dict.fromkeys(names or machines))

    def get_builder(self, name: str, probe_output: ProbeOutput) -> BundleBuilder:
        """Return the render for the machine `name`, which unlike its bundle has the files' contents."""
        if name not in self._builders:
            logger.debug("rendering for %s", name)
            machine = self.fleet.machines[name]
            errors = ValidationErrors()
            facts = parse_facts(self.add_real_paths(name, probe_output), machine)
            with self._cache.activate_source_cache():
                builder = self._renderer.render(machine, facts, errors)
                errors.raise_if_errors()
            self._builders[name] = builder
        return self._builders[name]

    def discard_builder(self, name: str) -> None:
        """Discard the render for the machine `name`, whose facts have changed."""
        self._builders.pop(name, None)

    def get_bundle(self, name: str, probe_output: ProbeOutput) -> Bundle:
        key = select_stable_facts(self.add_real_paths(name, probe_output))
        return self._cache.get_or_compute(
            f"bundle-{name}", key, lambda: self.get_builder(name, probe_output).build_bundle()
        )

    def find_missing_software(self, name: str, probe_output: ProbeOutput) -> requirements.MissingSoftware:
        """Return what the machine `name` lacks. `probe_output` must cover `software_probe_script`."""
        if not self.software_probe_script:
            return requirements.MissingSoftware()
        fields: Fields = self._cache.get_or_compute(
            f"software-{name}",
            select_stable_facts(probe_output),
            lambda: tuple(packages.get_required_software(self.get_builder(name, probe_output))),
        )
        facts = parse_facts(probe_output, self.fleet.machines[name])
        return requirements.find_missing_software(
            packages.RequiredSoftware(*fields), facts, probe_output, is_local=name == self.this_machine
        )

    def create_plan(self, name: str, probe_output: ProbeOutput, send: RequestSender) -> MachinePlan:
        """Return the plan for the machine `name`, to which `send` delivers requests."""
        return MachinePlan(self, name, probe_output, send)

    def add_real_paths(self, name: str, probe_output: ProbeOutput) -> ProbeOutput:
        """Return `probe_output` with the real paths fact, which only an SSH machine's probe prints."""
        if name != self._local_name:
            return probe_output
        return probe_output | self._get_real_paths_fact(self.fleet)

    def build_project_probe_script(self, name: str) -> str:
        """Return the script that prints the facts about the projects on the SSH machine `name`."""
        script = real_paths.build_probe_script(real_paths.list_paths(self.fleet, name))
        if projects := self._list_configured_projects(self.fleet):
            script += "\n" + project_layouts.build_probe_script(self.fleet, name, projects)
        return script

    def list_input_paths(self) -> set[str]:
        """Return the files that the local bundle depends on, and the directories that can gain one."""
        probe_output = local.get_probe_output()
        paths = {machine_config.get_config_path(), "/etc/os-release", *self._cache.renderer_files}
        paths |= {path for path in probe_output["NOW_EXAMINED"].split(":") if path}
        paths |= {
            f"{self.root}/{name}"
            for name in (*stat_cache.GIT_STATE_PATHS, *tree.SOURCE_DIRECTORIES, SITE_FILE)
        }
        paths |= stray_files.list_inputs(self.root)
        for variable in ("HOME", "WINDOWS_HOME"):
            if home := probe_output.get(variable):
                paths.add(f"{home}/.lmstudio-home-pointer")
        if projects := self._list_configured_projects(self.fleet):
            machine_paths = parse_facts(probe_output, self.fleet.machines[self._local_name]).paths
            for name, project in self.fleet.projects.items():
                directory = machine_paths.expand_path(project.get_path(self._local_name))
                # Another project's repository determines whether it would load this one's configuration.
                paths.add(directory + "/.git/description")
                if name in projects:
                    paths.update(list_layout_inputs(directory))
        return paths | self._read_paths

    def _list_configured_projects(self, fleet: Fleet) -> list[str]:
        return [name for name in project_files.list_configured_projects(self._tree) if name in fleet.projects]

    @functools.cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._tree, self._pack, self._local_name)

    @functools.cached_property
    def _validation_entry(self) -> ValidationEntry:
        key = (self._local_name, select_stable_facts(local.get_probe_output()))
        return self._cache.get_or_compute("validation", key, self._validate_repo)

    def _validate_repo(self) -> ValidationEntry:
        logger.debug("validating %s", self.root)
        with self._cache.activate_source_cache():
            renderer = self._renderer
            fleet = renderer.fleet
            local_builder = renderer.validate(local.get_probe_output() | self._get_real_paths_fact(fleet))
        if local_builder:
            self._builders[self._local_name] = local_builder
        return serialize_fleet(fleet), list(renderer.problems.warnings)

    def _get_real_paths_fact(self, fleet: Fleet) -> ProbeOutput:
        """Return the local real paths and project layouts, read once so that a bundle and its key agree."""
        if self._real_paths_fact is None:
            paths = real_paths.list_paths(fleet, self._local_name)
            self._real_paths_fact = real_paths.resolve_locally(paths, local.get_probe_output())
            if projects := self._list_configured_projects(fleet):
                self._real_paths_fact |= project_layouts.probe_locally(
                    fleet, self._local_name, projects, local.get_probe_output()
                )
        return self._real_paths_fact


class MachinePlan:
    """The plan for one machine, which that machine computes from the bundle, its receipt and its files."""

    def __init__(
        self, planner: DeployPlanner, name: str, probe_output: ProbeOutput, send: RequestSender
    ) -> None:
        self._planner = planner
        self._name = name
        self._probe_output = probe_output
        self._send = send
        self.facts = parse_facts(probe_output, planner.fleet.machines[name])
        if not self.facts.python:
            raise AfleetError(
                "This machine has no Python 3.9 or newer, which the hooks need. Install python3 there."
            )
        options = planner.options
        self._request = Request(
            bundle=planner.get_bundle(name, probe_output),
            origin=planner.origin,
            force=options.force,
            diff=options.diff,
            replace_links=options.replace_links,
            check_hooks=options.check_hooks,
            unattended=options.unattended,
            keep_originals=options.keep_originals,
        )
        self._outcome = send(self._request)
        logger.debug("planned %d changes for %s", len(self._outcome["changes"]), name)
        hooks = self._outcome["hooks"]
        self._is_repair = bool(hooks and hooks["is_damaged"] and self.is_pending and not options.dry_run)
        if not options.force:
            self._check_preconditions()
        if options.diff and self._outcome["needs"]:
            self._outcome = self._send_with_blobs()

    @property
    def is_pending(self) -> bool:
        """Whether applying the plan would write something."""
        return self._outcome["pending"] and not self._outcome["applied"]

    @property
    def result(self) -> Result:
        applied = self._outcome["applied"]
        deployed = self._planner.origin if applied else self._outcome["deployed"]
        changes = [*self._outcome["changes"], *self._request["bundle"].get("withheld", [])]
        if self._planner.options.dry_run:
            changes += self._list_withheld_secrets()
        changes += plugin_plan.list_planned_changes(self._outcome, self._planner.options)
        hooks = self._outcome["hooks"]
        if self._is_repair and not applied:
            hooks = None  # pyinfra would skip a machine whose plan is not ok
        if self._is_repair and not (hooks and hooks["is_damaged"]):
            changes.append(make_change(RESTORE, "afleet's hooks", "compiled again"))
        return Result(self._name, changes, applied=applied, deployed=deployed, hooks=hooks)

    @property
    def post_deploy_steps(self) -> list[steps.Step]:
        return steps.select_triggered_steps(self._request["bundle"], self._planner.options.files_only)

    @property
    def needs_post_deploy_steps(self) -> bool:
        """Whether the post-deploy steps are due even if no file changes."""
        if plugin_plan.select_installable(self._outcome, self._planner.options):
            return True
        if not self.facts.has_afleet:
            return bool(self.post_deploy_steps)
        if self._planner.options.force or any(step.runs_always for step in self.post_deploy_steps):
            return True
        return not steps.has_completed(self._build_post_deploy_request(), self._probe_output)

    def apply(self) -> Result:
        """Write the planned files, without the post-deploy steps."""
        self._request["apply"] = True
        self._request["after"] = self._outcome["deployed"]
        self._outcome = self._send_with_blobs()
        if self._outcome["needs"]:
            logger.debug("files on %s changed after the plan; sending all blobs", self._name)
            self._outcome = self._send_with_blobs(send_all=True)
        return self.result

    def execute(self, run_steps: steps.StepRunner) -> Result:
        """Apply the plan if it is pending, then call `run_steps` if the post-deploy steps are due."""
        result = self.apply() if self.is_pending else self.result
        if not (result.applied or self.needs_post_deploy_steps):
            return result
        if self.facts.has_afleet:
            fleet = self._planner.fleet
            names = [service.name for service in list_services(fleet, fleet.machines[self._name])]
            step_changes = run_steps(self._build_post_deploy_request()._replace(services=names))
        else:
            reason = "needs afleet on the machine, which a full deploy installs"
            step_changes = [make_change(PENDING, step.name, reason) for step in self.post_deploy_steps]
        step_changes += plugin_plan.list_unreported_changes(
            self._outcome, self._planner.options, step_changes
        )
        return result._replace(changes=result.changes + step_changes)

    def _check_preconditions(self) -> None:
        """Raise if the deploy would go to the wrong account, undo another deploy or mix two profiles."""
        planner = self._planner
        is_local = self._name == planner.this_machine
        deployed_name = self._outcome["machine"]
        if not is_local and deployed_name != self._name and deployed_name in planner.fleet.machines:
            raise AfleetError(
                f'This account was deployed as machine "{deployed_name}". Check its `ssh:` in '
                "inventory/machines.yaml, or use --force to rename it."
            )
        ancestry.check_deployed_commit(planner.root, planner.origin, self._outcome["deployed"], is_local)
        if is_local:
            profile_conflicts.check_project_layers(self._request["bundle"])
        # A clone without an adoption's commit would remove the adopted files. afleet 0.1.0 omits this key.
        for commit in self._outcome.get("adoption_commits", []):
            ancestry.check_adoption(planner.root, planner.origin, commit)

    def _list_withheld_secrets(self) -> list[Change]:
        """Return the secrets that need a rekey first. In a real deploy, a post-deploy step reports them."""
        if (
            f"{self.facts.paths.config}/{secret_names.PENDING_REKEY_FILE}"
            not in self._request["bundle"]["targets"]
        ):
            return []
        reasons = secrets.check_secret_references(self._planner.get_builder(self._name, self._probe_output))
        return [make_change(PENDING, subject, reason) for subject, reason in reasons.items()]

    def _build_post_deploy_request(self) -> steps.PostDeployRequest:
        options = self._planner.options
        return steps.PostDeployRequest(
            kind="deploy",
            files_only=options.files_only,
            force=options.force,
            claude=self._planner.fleet.machines[self._name].claude_dir or "",
            unattended=options.unattended,
            plugins=plugin_plan.select_installable(self._outcome, options),
            bundle=steps.compute_bundle_digest(self._request["bundle"]),
        )

    def _send_with_blobs(self, send_all: bool = False) -> Outcome:
        """Send the request with the file contents that the machine asked for, or with all of them."""
        if self._outcome["needs"]:
            blobs = self._planner.get_builder(self._name, self._probe_output).blobs
            digests = blobs if send_all else self._outcome["needs"]
            self._request["blobs"] = {
                digest: binascii.b2a_base64(blobs[digest]).decode() for digest in digests
            }
        return self._send(self._request)
