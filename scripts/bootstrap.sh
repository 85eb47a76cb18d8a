# shellcheck shell=sh
# Gets uv, Python and a virtual environment with no root. Sourced by setup.sh, check.sh and
# bench/install-peers.sh.

python_version=3.15

say() { printf '%s\n' "$*" >&2; }
die() { say "${0##*/}: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

# download URL FILE
download() {
    if have curl; then
        curl -fsSL --connect-timeout 15 -o "$2" "$1"
    elif have wget; then
        wget -q --timeout 15 --tries 1 -O "$2" "$1"
    else
        python3 -c 'import sys, urllib.request as r
try:
    open(sys.argv[2], "wb").write(r.urlopen(sys.argv[1], timeout=15).read())
except OSError as error:
    sys.exit(f"could not download {sys.argv[1]}: {error}")' "$1" "$2"
    fi
}

# unpack_debian PACKAGE DIR: the files of a Debian package, without installing it.
unpack_debian() (
    have apt-get && mkdir -p "$2/apt/lists/partial" && cd "$2" || exit 1
    package=$1
    if ! apt-get -q download "$package"; then
        # The system's package lists are missing or stale, and only root may refresh them.
        set -- -q -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt"
        apt-get "$@" update && apt-get "$@" download "$package" || exit 1
    fi
    dpkg-deb -x ./*.deb . && rm -rf apt ./*.deb
)

# uv_by_pip DIR PIP...: pip knows the user's index and certificates, so it is the first choice.
uv_by_pip() {
    target=$1
    shift
    python3 "$@" install --quiet --disable-pip-version-check --only-binary :all: --upgrade \
        --target "$target" uv && [ -x "$target/bin/uv" ] || return 1
    # uv does not read pip's configuration.
    python3 "$@" config list | sed -nE "s/^(global|install)\.index-url='(.*)'$/\2/p" | tail -n 1 |
        (umask 077 && cat >"$target/index")
}

# uv_by_wheel DIR WHEEL_DIRECTORY: pip runs directly from its wheel.
uv_by_wheel() {
    for wheel in "$2"/pip-*.whl; do
        [ -f "$wheel" ] && uv_by_pip "$1" "$wheel/pip" && return
    done
    return 1
}

# fetch_uv DIR SCRATCH: each route needs less of the machine than the one before.
fetch_uv() {
    if have python3; then
        uv_by_pip "$1" -m pip && return
        bundled=$(python3 -c 'import ensurepip; print(ensurepip.__path__[0])') &&
            uv_by_wheel "$1" "$bundled/_bundled" && return
        unpack_debian python3-pip-whl "$2" && uv_by_wheel "$1" "$2/usr/share/python-wheels" && return
    fi
    download https://astral.sh/uv/install.sh "$2/install.sh" &&
        UV_UNMANAGED_INSTALL=$1/bin sh "$2/install.sh" && [ -x "$1/bin/uv" ]
}

# ensure_uv DIR: sets $uv to the copy in DIR, else the user's own, else a new copy in DIR.
ensure_uv() {
    uv=$1/bin/uv
    if [ -x "$uv" ]; then
        :
    elif have uv; then
        uv=$(command -v uv)
    else
        say "Fetching uv, which installs the Python packages"
        mkdir -p "$1"
        scratch=$(mktemp -d)
        if fetch_uv "$1" "$scratch" >"$1/fetch.log" 2>&1; then
            rm -rf "$scratch" "$1/fetch.log"
        else
            rm -rf "$scratch"
            die "could not fetch uv; $1/fetch.log has each attempt.
Check the network, or install uv or pip with your package manager, then run this again."
        fi
    fi
    index=${PIP_INDEX_URL:-$(cat "$1/index" 2>/dev/null || :)}
    if [ -n "$index" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then
        export UV_DEFAULT_INDEX="$index"
    fi
    # Behind a proxy, only the system's trust store knows the certificate.
    export UV_SYSTEM_CERTS="${UV_SYSTEM_CERTS:-true}"
}

# get_versioned_python COMMAND: prints a path to COMMAND's interpreter that names $python_version, so that it
# stays valid when `python3` changes. Fails for any other version. Asking the interpreter resolves shims.
get_versioned_python() {
    "$1" -I -c 'import os, re, sys, sysconfig
name = "python" + sys.argv[1]
if "%d.%d" % sys.version_info[:2] != sys.argv[1] or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(1)
paths = [os.path.join(sys.base_prefix, "bin", name)]
if sys.prefix == sys.base_prefix:
    paths.insert(0, sys.executable)
for path in paths:
    # Homebrew deletes Cellar/FORMULA/VERSION at each patch upgrade, and repoints opt/FORMULA.
    path = re.sub("/Cellar/([^/]+)/[^/]+/", r"/opt/\1/", path)
    if os.path.isfile(path) and os.path.basename(path) == name == os.path.basename(os.path.realpath(path)):
        print(path)
        sys.exit(0)
sys.exit(1)' "$python_version" 2>/dev/null </dev/null
}

find_managed_python() {
    "$uv" python find --no-project --system --managed-python "$python_version" 2>/dev/null
}

# find_installed_python [COMMAND...]: tries each COMMAND, then the usual locations.
find_installed_python() {
    for candidate in "$@" "/usr/bin/python$python_version" \
        "/opt/homebrew/bin/python$python_version" "/usr/local/bin/python$python_version" \
        "python$python_version" "$HOME/.local/bin/python$python_version" python3 \
        "${PYENV_ROOT:-$HOME/.pyenv}/versions/$python_version".*/bin/python; do
        get_versioned_python "$candidate" && return
    done
    return 1
}

# ensure_python [COMMAND...]: sets $python. A uv-managed interpreter comes first, because no package manager
# upgrades or removes it. Each COMMAND is a candidate if uv cannot download one.
ensure_python() {
    if [ -n "${AFLEET_PYTHON:-}" ]; then
        python=$(get_versioned_python "$AFLEET_PYTHON") ||
            die "AFLEET_PYTHON=$AFLEET_PYTHON is not a Python $python_version with a python$python_version executable.
Unset it, or set it to the path of one, then run this again."
        return
    fi
    python=$(find_managed_python) && return
    say "Downloading Python $python_version with uv"
    download_error=$("$uv" python install --quiet --no-bin "$python_version" 2>&1) &&
        python=$(find_managed_python) && return
    download_error=$(printf '%s\n' "$download_error" | tail -n 1 | sed -E 's/^ *(cause|error): //; s|://[^/ ]*@|://|')
    python=$(find_installed_python "$@") ||
        die "found no Python $python_version, and $uv could not download one ($download_error).
Install python$python_version with a package manager, or set AFLEET_PYTHON to the path of one.
For the download, update uv or set UV_PYTHON_INSTALL_MIRROR. Then run this again."
    say "The download failed ($download_error). Using $python, which must stay installed."
}

# ensure_venv DIR: a development environment. Keeps one that runs $python_version, and replaces any other.
ensure_venv() {
    get_versioned_python "$1/bin/python" >/dev/null && return
    ensure_python "$1/bin/python"
    rm -rf "$1"
    "$uv" venv --quiet --no-project --python "$python" "$1" || die "could not create $1 with $python."
}
