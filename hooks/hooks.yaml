# Guard policy, and your own scripts for Claude Code's hook events. Every guard is on unless switched off.
#
# guards:
#   boundary: {strict: true}                  # adds Claude Code's own sandbox
#   clearance: {paths: [~/.aws, "*.tfvars"]}  # further sensitive files
#   secrets: {enabled: false}
#
# commands:                                   # your own rules: a program, then arguments that must all be present
#   - ask: terraform|tofu apply|destroy
#     reason: It changes real infrastructure.
#   - ask: kubectl delete|drain
#     unless: [--dry-run=client, --dry-run=server]
#   - deny: kubectl delete|drain --context=prod*
#     reason: Production changes go through CI.
#   - ask: psql|mysql|mariadb|sqlite3
#     sql: [drop table, drop database, drop schema, truncate, delete from]
#   - ask: redis-cli flushall|flushdb|FLUSHALL|FLUSHDB
#   - deny: dropdb
#
# recall: {enabled: false}                    # stops adding earlier notes to prompts
#
# handlers:
#   PostToolUse:
#     - script: format.sh      # a file in hooks/; it gets the event as JSON on standard input
#       args: [--quiet]
#       matcher: Write|Edit
#       timeout: 10            # seconds

guards: {}
handlers: {}
