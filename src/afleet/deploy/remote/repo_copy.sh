# shellcheck shell=sh disable=SC2154
# Fetch the git bundle on stdin into $repo, and fast-forward to it. repo_copy.py sets the variables.
set -eu
bundle=$(mktemp)
trap 'rm -f "$bundle"' EXIT
cat >"$bundle"
reply_and_exit() { printf '\nafleet-repo:%s\n' "$1" && exit; }
run_git() { git -C "$repo" "$@"; }
fast_forward() {
    # The machine's afleet fast-forwards in a transaction. Before afleet is installed, use plain git.
    if "$python" -P -c 'import afleet.repo.fast_forward' 2>/dev/null; then
        "$python" -P -m afleet.repo.fast_forward "$repo" "$delivered_ref"
    else
        run_git -c merge.autoStash=false merge --quiet --ff-only --no-overwrite-ignore "$delivered_ref"
    fi
}

command -v git >/dev/null || reply_and_exit "the fleet repo needs git on the machine"
outcome=update
if [ ! -e "$repo/.git" ]; then
    [ -z "$(ls -A "$repo" 2>/dev/null)" ] || reply_and_exit "this directory is not a git repository. Move it away"
    GIT_DEFAULT_HASH=$object_format git init --quiet "$repo"
    run_git symbolic-ref HEAD "refs/heads/$branch"
    run_git config core.attributesFile /dev/null # a global filter would alter the encrypted files
    outcome=create
fi
if [ ! -e "$config/machine.json" ]; then
    (umask 077 && mkdir -p "$config" && printf '%s\n' "$enrolment" >"$config/.machine.json.new")
    mv "$config/.machine.json.new" "$config/machine.json"
fi
run_git fetch --quiet --no-tags "$bundle" "+HEAD:$delivered_ref"
if run_git merge-base --is-ancestor "$delivered_ref" HEAD 2>/dev/null; then reply_and_exit ahead; fi
if ! run_git symbolic-ref --quiet HEAD >/dev/null || ! fast_forward; then
    reply_and_exit "this clone has work of its own or rewritten commits, and is left as it is. There, run \`git merge $delivered_ref\`"
fi
reply_and_exit "$outcome"
