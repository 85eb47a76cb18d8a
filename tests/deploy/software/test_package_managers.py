"""Real dnf, pacman and sudo, in a disposable overlay of this machine that identifies as Fedora or Arch."""

import pytest

from tests.deploy.remote.helpers import run_stock_pyinfra, write_machine_inventory
from tests.deploy.software.roots import start_isolated_host
from tests.support.machine import require_program

pytestmark = [pytest.mark.slow, pytest.mark.privileged]

RPM_SPEC = """Name: greeter
Version: 1
Release: 1
Summary: Greets
License: MIT
BuildArch: noarch
Provides: greeting
%description
%install
mkdir -p %{buildroot}/opt && echo hello >%{buildroot}/opt/greeting
%files
/opt/greeting
"""
FEDORA = {
    "files": {
        "/afleet-test/greeter.spec": RPM_SPEC,
        "/etc/yum.repos.d/local.repo": "[local]\nname=local\nbaseurl=file:///srv/local/RPMS\ngpgcheck=0\n",
        # Debian's rpm keeps a database for each user.
        "/etc/rpm/macros": "%_dbpath /var/lib/rpm\n",
    },
    "prepare": """rm /etc/os-release && echo ID=fedora >/etc/os-release
mkdir -p /etc/dnf/vars && echo 40 >/etc/dnf/vars/releasever && rpm --initdb
rpmbuild --quiet -bb --define '_topdir /srv/local' /afleet-test/greeter.spec
createrepo_c --quiet /srv/local/RPMS
""",
}
ARCH = {
    "files": {
        "/etc/pacman.conf": "[options]\nSigLevel = Never\n[own]\nServer = file:///srv/local\n",
        "/srv/greeter/.PKGINFO": "pkgname = greeter\npkgver = 1-1\narch = any\nprovides = greeting\n",
        "/srv/greeter/opt/greeting": "hello\n",
        "/srv/index/greeter-1-1/desc": "%FILENAME%\ngreeter.pkg.tar.gz\n\n%NAME%\ngreeter\n\n"
        "%VERSION%\n1-1\n\n%ARCH%\nany\n\n%PROVIDES%\ngreeting\n\n",
    },
    "prepare": """rm /etc/os-release && echo ID=arch >/etc/os-release
mkdir -p /srv/local /var/lib/pacman
tar -C /srv/greeter -czf /srv/local/greeter.pkg.tar.gz .PKGINFO opt
tar -C /srv/index -czf /srv/local/own.db greeter-1-1
""",
}


def start_distribution_host(machine, system, sudoers, packages="[greeter]"):
    for name in ("dnf", "rpmbuild", "createrepo_c", "pacman", "sudo"):
        require_program(name)
    write_machine_inventory(machine, box="box")
    machine.write_repo_file(
        "overlays/box/packages.yaml", f"packages: {packages}\nskip: [tmux, claude, afleet]\n"
    )
    prepare = f"{system['prepare']}echo '{sudoers}' >/etc/sudoers\n"
    return start_isolated_host(machine, "/", user="dev", files=system["files"], prepare=prepare)


@pytest.mark.parametrize("system", [FEDORA, ARCH], ids=["dnf", "pacman"])
def test_unknown_package_is_reported_without_blocking_a_valid_one(machine, system):
    with start_distribution_host(machine, system, "dev ALL=NOPASSWD: ALL", "[greeting, gretter]") as box:
        machine.run_afleet("deploy", "box", "--files-only")
        assert "install   package greeting" in machine.run_afleet("deploy", "box", "--dry-run").stdout
        box.run("test ! -e /opt/greeting")

        process = machine.run_afleet("deploy", "box", expected_exit_code=1)
        assert "install   package greeting" in process.stdout, process.output
        assert "package gretter: " in process.stdout
        assert "has no such package" in process.stdout
        assert box.run("cat /opt/greeting") == "hello\n"

        # With nothing missing, sudo is not called at all.
        machine.write_repo_file(
            "overlays/box/packages.yaml", "packages: [greeting]\nskip: [tmux, claude, afleet]\n"
        )
        box.run("sudo sh -c 'echo Defaults logfile=/tmp/sudo.log >>/etc/sudoers'")
        command_count = box.commands()
        assert "box: up to date" in machine.run_afleet("deploy", "box").stdout
        assert box.commands() - command_count <= 8
        box.run("test ! -e /tmp/sudo.log")


def test_stock_pyinfra_installs_packages_except_in_a_dry_run(machine):
    with start_distribution_host(machine, ARCH, "dev ALL=NOPASSWD: ALL") as box:
        assert "package greeter" in run_stock_pyinfra(machine, "--limit", "box", "--dry").output
        box.run("test ! -e /opt/greeting")
        run_stock_pyinfra(machine, "--limit", "box", "--yes")
        assert box.run("cat /opt/greeting") == "hello\n"


def test_sudo_that_needs_a_password_leaves_only_the_package_pending(machine):
    with start_distribution_host(machine, ARCH, "dev ALL=ALL") as box:
        output = machine.run_afleet("deploy", "box").stdout
        assert "pending   package greeter" in output
        assert "sudo pacman -S greeter" in output
        assert "1 with something pending (box)" in output
        box.run("test -e .claude/skills/fleet/hooks/hooks.json && test ! -e /opt/greeting")


def test_unreachable_package_repository_leaves_only_the_package_pending(machine):
    offline = ARCH | {"prepare": ARCH["prepare"] + "rm -r /srv/local\n"}
    with start_distribution_host(machine, offline, "dev ALL=NOPASSWD: ALL") as box:
        assert "pending   package greeter" in machine.run_afleet("deploy", "box").stdout
        box.run("test -e .claude/skills/fleet/hooks/hooks.json")
