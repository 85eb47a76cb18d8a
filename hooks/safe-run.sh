#!/bin/sh
# Run one hook so that its failure cannot block a session.
#
#   safe-run.sh STATE_DIRECTORY NAME TIMEOUT_SECONDS COMMAND [ARGUMENT...]
#
# stdin and stdout pass through. A command that is missing, fails or hangs becomes a warning and a line in
# the failure log. Exit 2 means "block" to Claude Code, and it is also how Python reports a missing script,
# so it is never passed on: a hook denies a call through JSON. pack/hook_failures.py describes the state files.

if [ $# -lt 4 ]; then
    echo "usage: safe-run.sh STATE_DIRECTORY NAME TIMEOUT_SECONDS COMMAND [ARGUMENT...]" >&2
    exit 1
fi
state_directory=$1
name=$2
timeout_seconds=$3
shift 3
export AFLEET_HOOK="$name"

# $event is set only for afleet's own hooks, which print nothing when they fail.
event=
case ${4:-} in */pack/hooks/run.py) event=${5#*:} ;; esac
marker_file=$state_directory/failing/$name
case $name in */*) marker_file=$state_directory/failing/$(printf %s "$name" | tr / :) ;; esac
# Probes run all hooks concurrently, so each one takes longer than in a session.
[ -z "${AFLEET_PROBE:-}" ] || timeout_seconds=$((timeout_seconds + 15))

# append_bounded FILE LINE: append LINE, and truncate FILE to 100 lines once it exceeds 200.
append_bounded() {
    printf '%s\n' "$2" >>"$1"
    if [ "$(($(wc -l <"$1")))" -gt 200 ]; then
        tail -n 100 "$1" >"$1.$$" && mv -f "$1.$$" "$1"
    fi
}

# record_failure CAUSE NOTICE: log CAUSE and create the marker. A later hook reports a non-empty NOTICE.
record_failure() {
    [ -z "${AFLEET_PROBE:-}" ] || return 0
    umask 077
    mkdir -p "$state_directory/failing"
    append_bounded "$state_directory/hook-failures.log" "$(date -u +%Y-%m-%dT%H:%M:%SZ)	$name	$1"
    printf %s "$2" >"$marker_file"
} 2>/dev/null

# print_reply WARNING CONTEXT: print the JSON reply. Return 1 if the event cannot pass CONTEXT to the model.
print_reply() {
    printf '{"systemMessage":"%s"' "$1"
    case $event in
    SessionStart | SubagentStart | UserPromptSubmit | PreToolUse | PostToolUse | PostToolUseFailure)
        printf ',"hookSpecificOutput":{"hookEventName":"%s","additionalContext":"%s"}}\n' "$event" "$2"
        ;;
    *) echo '}' && return 1 ;;
    esac
}

# report_failure CAUSE NOTICE: record and report CAUSE, then exit. A session in $payload is notified once.
# shellcheck disable=SC2016 # the backticks are text
report_failure() {
    # Keep only the characters that are safe in a JSON string and in one line of the log.
    cause=$(printf %s "$1" | LC_ALL=C tr '"\134' "'/" | LC_ALL=C tr -cd ' -~' | cut -c 1-300)
    record_failure "$cause" "${2:+$cause}"
    advice='The session goes on without it. Run `afleet doctor`.'
    if [ -z "$event" ] || [ -n "${AFLEET_PROBE:-}" ]; then
        printf 'afleet: the %s hook %s. %s\n' "$name" "$cause" "$advice" >&2
        exit 1
    fi
    context="afleet: the $name hook timed out, so it did not check or handle this event."
    [ -n "$2" ] || context="afleet: its hooks cannot run, so its guards are off and nothing checks your writes."
    session_id=$(printf %s "$payload" | sed -n 's/.*"session_id": *"\([A-Za-z0-9_-]*\)".*/\1/p' | head -n 1)
    # Compaction drops the notice from the context.
    case $event:$payload in SessionStart:*'"compact"'*) session_id= ;; esac
    if [ -z "$session_id" ] || ! grep -qsxF "$session_id $cause" "$state_directory/hook-notices"; then
        if print_reply "afleet: the $name hook $cause. $advice" \
            "$context"' Stay inside this project, and tell the user to run `afleet doctor`.'; then
            [ -z "$session_id" ] || append_bounded "$state_directory/hook-notices" "$session_id $cause" 2>/dev/null
        fi
    fi
    exit 0
}

list_children() {
    # A slim Linux image has no ps, and macOS has no /proc.
    cat /proc/"$1"/task/*/children ||
        ps -A -o pid= -o ppid= | awk -v parent="$1" '$2 == parent { print $1 }'
}

# kill_tree PID: kill PID and its descendants. A script without a terminal cannot create a process group.
# Each process is stopped first, so that it cannot fork.
kill_tree() {
    kill -s STOP "$1"
    for child in $(list_children "$1"); do
        kill_tree "$child"
    done
    kill -s KILL "$1"
}

# run_command COMMAND...: set $status and $errors. The stderr of a user's script is not captured, because
# its background jobs may hold it open.
run_command() {
    errors=
    if [ -n "$event" ]; then { errors=$(exec "$@" 2>&1 >&4 4>&-); } 4>&1; else (exec "$@"); fi
    status=$?
}

# find_fallback PROGRAM: sets $fallback_python to afleet's own Python, if PROGRAM is a Python that no longer starts.
find_fallback() {
    case ${1##*/} in python*) ;; *) return 1 ;; esac
    ! "$1" -I -S -c 'import json' </dev/null >/dev/null 2>&1 || return 1
    { read -r _ && IFS= read -r fallback_python; } 2>/dev/null <"$state_directory/finished" || return 1
    fallback_python=${fallback_python%/*}/python
    [ -x "$fallback_python" ]
}

run_hook() {
    run_command "$@"
    if [ "$status" != 0 ] && find_fallback "$1"; then
        export AFLEET_BROKEN_PYTHON="$1"
        shift
        set -- "$fallback_python" "$@"
        run_command "$@"
    fi
    if [ -n "$event" ] && [ "$status" = 0 ] && [ ! -s "$4" ]; then
        status=1
        errors="$4 is empty"
    fi
    # The pack reads stdin only once it can report failures itself, so here the payload is still unread.
    [ "$status" = 0 ] || [ -z "$event" ] || payload=$(cat)
    kill -s KILL "$timer_pid" 2>/dev/null
    last_line=${errors##*"
"}
    case $status:$last_line in
    "0:afleet-failure: "*) record_failure "${last_line#* }" "${last_line#* }" ;;
    0:*)
        [ -z "$errors" ] || printf '%s\n' "$errors" >&2
        [ ! -e "$marker_file" ] || [ -n "${AFLEET_PROBE:-}" ] || rm -f "$marker_file" "$state_directory/hook-notices"
        ;;
    126:* | 127:*) report_failure "could not start $1" "$is_user_hook" ;;
    *) report_failure "ended with exit status $status${last_line:+ ($last_line)}" "$is_user_hook" ;;
    esac
    exit 0
}

payload=
is_user_hook=
[ -n "$event" ] || is_user_hook=yes

# The heartbeat that `afleet doctor` shows is an empty file's mtime. Only Claude Code sets this variable.
if [ -n "${CLAUDE_PROJECT_DIR:-}" ] && [ -z "${AFLEET_PROBE:-}" ]; then
    heartbeat_file=$state_directory/heartbeats/$name
    { true >"$heartbeat_file" || { (umask 077 && mkdir -p "${heartbeat_file%/*}") && true >"$heartbeat_file"; }; } 2>/dev/null
fi

# macOS has no timeout program. run_hook kills this sleep when the command ends.
sleep "$timeout_seconds" >/dev/null 2>&1 &
timer_pid=$!
exec 3<&0 # a background job's stdin would otherwise be /dev/null
run_hook "$@" <&3 3<&- &
runner_pid=$!

if wait "$timer_pid" 2>/dev/null; then
    kill_tree "$runner_pid" 2>/dev/null
    report_failure "was stopped after $timeout_seconds s" yes
fi
wait "$runner_pid" || exit 1
