#!/bin/sh
# Installs afleet and the programs it is measured beside, into .venv and .tools.
set -eu
cd "$(dirname "$0")/.."
./check.sh --install-only
. scripts/bootstrap.sh
. scripts/tools.sh

install_tool chezmoi conda chezmoi
install_tool cc-safety-net npm cc-safety-net

# The `ansible` package is ansible-core with the community's collections, ansible.posix among them.
# It runs on the same Python version as afleet, so that the comparison is fair.
if [ ! -x "$tools/bin/ansible-playbook" ] || ! get_versioned_python "$tools/ansible/bin/python" >/dev/null; then
    say "Installing Ansible"
    ensure_uv "$tools/uv"
    AFLEET_PYTHON=$PWD/.venv/bin/python
    ensure_venv "$tools/ansible"
    "$uv" pip install --quiet --python "$tools/ansible/bin/python" ansible
    # afleet's bytecode is compiled, so Ansible's is too; the many unused collections are left out.
    "$tools/ansible/bin/python" -m compileall -qq "$tools"/ansible/lib/*/site-packages \
        -x 'ansible_collections/(?!ansible/posix/)' || :
    ln -sf ../ansible/bin/ansible-playbook "$tools/bin/"
fi

# Ansible runs rsync on the SSH hosts too, where .tools is not on PATH. GNU time measures memory.
missing=
have rsync || missing="$missing rsync"
[ -x /usr/bin/time ] || missing="$missing time"
[ -x /usr/sbin/sshd ] || missing="$missing openssh-server"
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ] || ! have apt-get; then die "install these with your package manager:$missing"; fi
    apt-get update -qq
    # shellcheck disable=SC2086 # a list of package names
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
fi
