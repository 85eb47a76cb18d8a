# shellcheck shell=sh
# Installs programs in .tools/bin, with no root. Each is in a directory named for its version, so a changed
# pin installs again. The package managers' own caches carry downloads from one clone to the next.

tools=$PWD/.tools

# install_tool PROGRAM SOURCE PACKAGE, where SOURCE is npm, conda or debian.
# A program that cannot be installed is an error in CI; elsewhere the tests that need it skip.
install_tool() {
    directory=$tools/$2/$(printf %s "$3" | tr -c 'A-Za-z0-9.' -)
    case $2 in
    npm) program=$directory/node_modules/.bin/$1 ;;
    conda) program=$directory/bin/$1 ;;
    debian) program=$directory/usr/bin/$1 ;;
    esac
    mkdir -p "$tools/bin" "$tools/$2"
    if [ ! -e "$directory/.complete" ]; then
        say "Installing $3"
        rm -rf "$directory"
        if ! "install_from_$2" "$3" "$directory" >"$directory.log" 2>&1 || [ ! -x "$program" ]; then
            [ -z "${CI:-}" ] || die "could not install $3: $(cat "$directory.log")"
            say "Continuing without $1: $(tail -n 1 "$directory.log") (see $directory.log)"
            return
        fi
        mv "$directory.log" "$directory/.complete"
    fi
    ln -sf "..${program#"$tools"}" "$tools/bin/$1"
}

require_program() { have "$1" || { say "$1 is not installed" && return 1; }; }

install_from_npm() {
    require_program npm && npm install --prefix "$2" --prefer-offline --no-audit --no-fund --no-package-lock "$1"
}

install_from_conda() {
    require_program micromamba && micromamba create --yes --quiet --prefix "$2" --channel conda-forge "$1"
}

install_from_debian() {
    require_program apt-get && unpack_debian "$1" "$2"
}
