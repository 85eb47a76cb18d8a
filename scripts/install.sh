# shellcheck shell=sh disable=SC2154 # bootstrap.sh sets $uv and $python
# Installs afleet in the home directory. It follows bootstrap.sh, in setup.sh and in a deploy over SSH.

# xdg VALUE DEFAULT: the XDG specification says to ignore a relative value.
xdg() { case $1 in /*) printf '%s\n' "$1" ;; *) printf '%s\n' "$HOME/$2" ;; esac }

# is_own_link NAME: whether $bin/NAME links into an environment that this script made.
is_own_link() { case $(readlink "$bin/$1") in */afleet/venv/bin/*) ;; *) return 1 ;; esac }

# link_command PROGRAM NAME: fails, changing nothing, if $bin/NAME belongs to another installation.
link_command() {
    [ ! -e "$bin/$2" ] || is_own_link "$2" || return 1
    ln -sf "$venv/bin/$1" "$bin/$2" || die "could not link $bin/$2. Make that directory writable."
}

link_commands() {
    mkdir -p "$bin"
    for name in afleet afleet-pyinfra; do
        link_command "$name" "$name" ||
            say "$bin/$name is another installation, left as it is. This one is $venv/bin/$name."
    done
    # A new link must not shadow a pyinfra that comes later on PATH.
    if { have pyinfra && ! is_own_link pyinfra; } || ! link_command afleet-pyinfra pyinfra; then
        say "You already have a pyinfra, left as it is. The one that can import afleet is afleet-pyinfra."
    fi
}

# shellcheck disable=SC2016 # the line is for the user's shell to expand
put_on_path() {
    case :${account_path:-$PATH}: in *:"$bin":* | *:"$bin/":*) return ;; esac
    line='export PATH="$HOME/.local/bin:$PATH"'
    startup=$HOME/.profile
    case ${SHELL:-} in
    */zsh) startup=${ZDOTDIR:-$HOME}/.zshrc ;;
    */fish) startup=$config/fish/conf.d/afleet.fish line='fish_add_path --global ~/.local/bin' ;;
    */bash)
        # bash reads only the first that exists of .bash_profile, .bash_login and .profile.
        for name in .bash_login .bash_profile; do [ ! -e "$HOME/$name" ] || startup=$HOME/$name; done
        ;;
    esac
    if grep -qs '^[^#]*\.local/bin' "$startup"; then
        say "$bin joins PATH at your next login. For this shell, run:"
    elif [ "$modify_path" ] && mkdir -p "${startup%/*}" &&
        (printf '\n%s  # added by afleet setup\n' "$line" >>"$startup") 2>/dev/null; then
        say "Added $bin to PATH in $startup, from your next login. For this shell, run:"
    else
        say "$bin is not on PATH. Run this, and add it to $startup:"
    fi
    say "  $line"
}

# install_extra PYTHON PYPROJECT NAME: adds the libraries of the extra NAME to PYTHON's environment.
install_extra() {
    "$uv" pip install --quiet --python "$1" --link-mode copy --requirements "$2" --extra "$3"
}

# install_packages DIR SOURCE [UV_OPTION...]
install_packages() (
    directory=$1 source=$2
    shift 2
    # The version number does not change with every edit, so afleet itself is always built again.
    # With links, damage to a file would reach uv's cache, and installing again would bring it back.
    "$uv" pip install --quiet --python "$directory/bin/python" --link-mode copy \
        --reinstall-package afleet "$@" -- "$source"
)

# build_venv DIR SOURCE: installs SOURCE (a directory, a wheel or a URL) into a new environment in DIR.
build_venv() {
    ensure_uv "$data/uv"
    ensure_python "$venv/bin/python"
    "$uv" venv --quiet --no-project --python "$python" "$1" || die "could not create $1 with $python."
    # uv exempts afleet from --only-binary only if the requirement names it, and would then refuse its wheel.
    case ${2%%[?#]*} in
    *.whl) build_option='' requirement=$2 ;;
    *) build_option=--no-binary=afleet requirement="afleet @ $2" ;;
    esac
    # The newest release of a library may lack a wheel that an earlier one has, and building it needs Rust.
    if ! install_error=$(install_packages "$1" "$requirement" --only-binary :all: ${build_option:+"$build_option"} 2>&1); then
        case $install_error in
        *'no wheels'* | *'no usable wheels'*)
            say "A dependency has no wheel for this platform. Building it from source."
            install_packages "$1" "$2"
            ;;
        *) say "$install_error" && false ;;
        esac || die "could not install afleet, for the reason above. Then run this again."
    fi
    # Dependencies compile on first import: most of their 10,000 modules are never loaded.
    "$1/bin/python" -I -m compileall -qq "$1"/lib/*/site-packages/afleet || :
    # The health extra needs no marker file: `afleet tick` installs it whenever it is missing.
    if [ -e "$data/with-postgresql" ]; then
        install_extra "$1/bin/python" "$1"/lib/*/site-packages/afleet/builtin/pyproject.toml postgresql ||
            say "psycopg did not install. Run: afleet ledger install-driver"
    fi
}

# switch_venv DIR: makes `venv` a link to DIR, which is in `versions` beside it. The previous environment is
# kept, since a process may still run from it. Python does this because sh has no portable atomic rename.
switch_venv() {
    "$1/bin/python" -I - "$1" <<'PYTHON'
import os, shutil, sys, tempfile
from pathlib import Path

target = Path(sys.argv[1])
versions, venv, link = target.parent, target.parent.with_name("venv"), target / "link"
previous = venv.resolve()
link.symlink_to(target)
if venv.is_dir() and not venv.is_symlink():
    previous = venv.rename(tempfile.mkdtemp(prefix="venv-", dir=versions)).resolve()
link.replace(venv)
# afleet records sys.executable, for example in git hooks, so it must be the path that outlives `target`.
for script in target.glob("bin/afleet*"):
    staged = Path(shutil.copy(script, target / "script"))
    staged.write_bytes(script.read_bytes().replace(os.fsencode(f"/versions/{target.name}/"), b"/venv/"))
    staged.replace(script)
for entry in versions.iterdir():
    if entry.resolve() not in (target.resolve(), previous):
        shutil.rmtree(entry, ignore_errors=True)
PYTHON
}

# install_afleet SOURCE: the environment in use stays until the new one has started.
install_afleet() {
    say "Installing afleet into $venv"
    mkdir -p "$data/versions"
    new_venv=$(mktemp -d "$data/versions/venv-XXXXXXXX")
    (
        trap 'rm -rf "$new_venv"' EXIT
        trap 'exit 1' HUP INT TERM
        build_venv "$new_venv" "$1"
        "$new_venv/bin/afleet" --version >/dev/null || die "the new afleet does not start, for the reason above."
        trap - EXIT
    ) || return
    switch_venv "$new_venv" || die "could not link $venv to $new_venv."
    link_commands
}

data=$(xdg "${XDG_DATA_HOME:-}" .local/share)/afleet
config=$(xdg "${XDG_CONFIG_HOME:-}" .config)
venv=$data/venv
bin=$HOME/.local/bin
modify_path=yes
