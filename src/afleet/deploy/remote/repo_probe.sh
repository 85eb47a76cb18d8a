# shellcheck shell=sh disable=SC2154
# Prints the path and the commit of this machine's clone. It follows probe.sh in a full deploy over SSH.
enrolment_file=$(xdg "${XDG_CONFIG_HOME:-}" .config)/machine.json
if [ -e "$enrolment_file" ] && [ -n "$python" ]; then
    clone=$("$python" -I -S -c 'import json, sys; print(json.load(sys.stdin)["repo"])' <"$enrolment_file" 2>/dev/null)
    printf '%s\n' "NOW_REPO=$clone"
    if [ -n "$clone" ] && [ -e "$clone/.git" ]; then
        printf '%s\n' "NOW_REPO_COMMIT=$(git -C "$clone" rev-parse --quiet --verify HEAD 2>/dev/null)"
    fi
elif [ -e "$HOME/fleet" ] && ! { [ -e "$HOME/fleet/.git" ] && [ -e "$HOME/fleet/inventory/machines.yaml" ]; }; then
    printf '%s\n' "NOW_REPO=$data/fleet"
fi
