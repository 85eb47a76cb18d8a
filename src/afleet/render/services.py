"""Render background jobs as systemd user units, or as launchd agents on macOS."""

import os
from typing import NamedTuple
lazy import plistlib

from afleet.pack.hooks.handlers.sync import UNATTENDED_SYNC_ARGUMENTS
from afleet.pack.paths import MachinePaths
from afleet.render.builder import BundleBuilder
from afleet.repo.inventory import WEEKDAYS
from afleet.repo.model import Fleet, Machine

# A service manager provides a minimal PATH. deploy/post_deploy/search_path.py extends this one at run time.
SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin"
DEFAULT_TICK_DAY = "monday"
DEFAULT_TICK_HOUR = 9
NOTIFY_SERVICE_LOCK = "/notify-service.lock"  # below the state directory; holds the service's pid


class Service(NamedTuple):
    name: str
    description: str
    arguments: list[str]  # of the afleet command
    interval_seconds: int | None = None  # with neither this nor `weekly`, the service runs continuously
    weekly: tuple[str, int] | None = None  # a day and an hour, in the machine's time zone

    @property
    def unit(self) -> str:
        """The systemd unit to enable."""
        return self.process_unit if self.is_continuous else f"{self.label}.timer"

    @property
    def process_unit(self) -> str:
        """The systemd unit that runs the command."""
        return f"{self.label}.service"

    @property
    def is_continuous(self) -> bool:
        return not (self.interval_seconds or self.weekly)

    @property
    def label(self) -> str:
        return f"afleet-{self.name}"

    def qualify_for_profile(self, paths: MachinePaths) -> Service:
        """Return the service with the profile in its name, because profiles share one service manager."""
        return self._replace(name=f"{self.name}.{paths.profile}") if paths.profile_directory else self

    def list_definition_paths(self, paths: MachinePaths, init: str) -> list[str]:
        """Return the service's files for the manager `init`, starting with the one to enable."""
        if init == "launchd":
            return [f"{paths.home}/Library/LaunchAgents/{self.label}.plist"]
        return [
            f"{get_unit_directory(paths)}/{unit}" for unit in dict.fromkeys([self.unit, self.process_unit])
        ]


SYNC = Service(
    "sync", "Keep this machine current with its fleet repo", UNATTENDED_SYNC_ARGUMENTS, interval_seconds=900
)
TICK = Service(
    "tick",
    "Check the health of the fleet's GitHub repos",
    ["tick"],
    weekly=(DEFAULT_TICK_DAY, DEFAULT_TICK_HOUR),
)
SUPERVISOR = Service("supervisor", "Keep this machine's agents running", ["agent", "supervise"])
NOTIFY = Service("notify", "Post to a webhook when something needs the operator", ["notify", "watch"])


def list_services(fleet: Fleet, machine: Machine) -> list[Service]:
    """Return the services that `machine` should run. Without its service, the supervisor starts on demand."""
    services = []
    if machine.labels or "agents" in fleet.settings:
        services.append(SUPERVISOR)
    if fleet.settings.get("remote"):
        services.append(SYNC)
    tick = fleet.settings.get("tick", {})
    if tick.get("machine") == machine.name:
        arguments = ["tick", "--triage"] if tick.get("triage") else ["tick"]
        hour = tick.get("hour")
        weekly = (tick.get("day") or DEFAULT_TICK_DAY, DEFAULT_TICK_HOUR if hour is None else hour)
        services.append(TICK._replace(arguments=arguments, weekly=weekly))
    if (notify := fleet.settings.get("notify")) and notify.get("machine") == machine.name:
        services.append(NOTIFY)
    return services


def render_services(builder: BundleBuilder) -> None:
    for service in list_services(builder.fleet, builder.machine):
        _add_service(builder, service.qualify_for_profile(builder.paths))


def _add_service(builder: BundleBuilder, service: Service) -> None:
    facts = builder.facts
    command = [facts.afleet, *service.arguments]
    variables = build_service_environment(facts.paths) | {"PATH": build_base_path(facts.paths)}
    if facts.init == "launchd":
        [path] = service.list_definition_paths(facts.paths, facts.init)
        builder.add_file(path, build_launchd_agent(service, command, variables))
    elif facts.init == "systemd":
        for name, text in build_systemd_units(service, command, variables).items():
            builder.add_file(f"{get_unit_directory(facts.paths)}/{name}", text.encode())


def build_base_path(paths: MachinePaths) -> str:
    """Return the PATH in the units. It is constant, so that no unit depends on the deploying shell."""
    return f"{paths.home}/.local/bin:{SYSTEM_PATH}"


def build_service_environment(paths: MachinePaths) -> dict[str, str]:
    """Return the environment variables with which a background afleet computes the same `paths`."""
    variables = {f"XDG_{kind.upper()}_HOME": directory for kind, directory in paths.xdg.items()}
    # Even when it names the default directory, this variable moves .claude.json.
    if os.path.dirname(paths.claude_json) == paths.claude:
        variables["CLAUDE_CONFIG_DIR"] = paths.claude
    return {"HOME": paths.home, **variables, **paths.get_profile_variables()}


def build_launchd_agent(service: Service, command: list[str], variables: dict[str, str]) -> bytes:
    agent = {
        "Label": service.label,
        "ProgramArguments": command,
        "EnvironmentVariables": variables,
        "AbandonProcessGroup": True,  # as KillMode=process in the systemd unit
    }
    if service.weekly:  # launchd runs a missed calendar job when the machine wakes
        day, hour = service.weekly
        calendar_interval = {"Weekday": WEEKDAYS.index(day) + 1, "Hour": hour, "Minute": 0}
        return plistlib.dumps({**agent, "StartCalendarInterval": calendar_interval})
    schedule = (
        {"StartInterval": service.interval_seconds} if service.interval_seconds else {"KeepAlive": True}
    )
    return plistlib.dumps({**agent, "RunAtLoad": True, **schedule})


def build_systemd_units(service: Service, command: list[str], variables: dict[str, str]) -> dict[str, str]:
    """Return the text of the service unit, and of the timer unit if `service` has a schedule, by name."""
    # systemd rejects quotes and backslashes in a program's path, but not in an argument.
    arguments = " ".join(_quote_for_systemd(word).replace("$", "$$") for word in command)
    header = f"[Unit]\nDescription={service.description}\n\n"
    body = "".join(
        f"Environment={_quote_for_systemd(f'{name}={value}')}\n" for name, value in variables.items()
    )
    body += f"ExecStart=/bin/sh -c 'exec \"$$@\"' sh {arguments}\n"
    # A sync can start the supervisor or an exchange, and the supervisor starts agents. All outlive it.
    body += "KillMode=process\n"
    if service.is_continuous:
        install = "\n[Install]\nWantedBy=default.target\n"
        return {service.unit: f"{header}[Service]\nRestart=always\nRestartSec=5\n{body}{install}"}
    if service.weekly:
        day, hour = service.weekly
        schedule = f"OnCalendar={day[:3].title()} {hour:02}:00\nPersistent=true\n"
        # Retry, because a machine that has just woken may have no network, and the next run is in a week.
        body += "Restart=on-failure\nRestartSec=900\n"
        start_limit = "StartLimitIntervalSec=1d\nStartLimitBurst=3\n\n"
    else:
        schedule = f"OnActiveSec=60\nOnUnitInactiveSec={service.interval_seconds}\n"
        start_limit = ""
    service_text = f"{header}{start_limit}[Service]\nType=oneshot\nTimeoutStartSec=1800\n{body}"
    timer_text = f"{header}[Timer]\n{schedule}RandomizedDelaySec=60\n\n[Install]\nWantedBy=timers.target\n"
    return {service.process_unit: service_text, service.unit: timer_text}


def get_unit_directory(paths: MachinePaths) -> str:
    return paths.xdg["config"] + "/systemd/user"


def _quote_for_systemd(word: str) -> str:
    for character, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(character, escaped)
    return f'"{word}"'
