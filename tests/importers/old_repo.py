"""A fictional shell-script Agent Fleet repo and one of its projects, by path below the home directory."""

TOKEN = "ghp_" + "a1B2c3D4e5" * 4
LOG_ENTRY = """### 2025-11-02T09:30Z — Tower
**Goal:** fix checkout
**Completed:**
- reproduced the café bug
**Recovery/Next session:**
run the refund tests
"""
FILES = {
    "old/registry.md": """# Registry

| Machine | Description | Notes |
|---|---|---|
| [machine-name] | [what it is] | |
| Tower | desk | |

## Projects

| Project | Priority | Parent | Path | GitHub Remote | Notes |
|---|---|---|---|---|---|
| shop | P2 | — | `~/code/shop/` | `me/shop` | a \\| b |
| **Café Blog** | — | — | `~/code/blog` | — | |
| lost | P1 | — | somewhere | — | |
""",
    "old/cross-project/inbox.md": f"""# Inbox

```
## shop
- [ ] An example
```

## shop
- [ ] **Certificate**: renew it
  From: Tower
- [x] Already done

## Pending
- [ ] **café blog**: post with {TOKEN}
and say so
- [ ] **nobody**: lost item
""",
    "old/cross-project/inbox/shop.md": "- [ ] **shop** [work] (P1 — TLS; from tower 2025-11-02): new keys\n",
    "old/global/CLAUDE.md": "# Rules\n" + "A long rule.\n" * 600,
    "old/global/foundation/user-profile.md": "Likes tea. See `~/.claude/knowledge/nas.md`.\n",
    "old/global/foundation/personas.md": "# Personas\n### Ada\n- **Traits**: brief\n",
    "old/global/foundation/session-protocol.md": "# Rotate by script\n",
    "old/global/domains/software-development/tdd.md": "# Red, then green\n",
    "old/global/knowledge/nas.md": f"# NAS\nLog in with {TOKEN} or plum-tree-41.\n",
    "old/global/machines/_template.md": "# Machine: <pattern>\n",
    "old/global/machines/laptop.md": "# Machine: laptop\nThe fan is loud.\n",
    "old/global/machines/wsl.md": "# Machine: DESKTOP-*\nNo systemd.\n",
    "old/global/hooks/check.sh": "true\n",
    "old/setup/projects/shop/rules/CLAUDE.md": """# Shop

## Knowledge Loading

| Domain | File | Load when |
|---|---|---|
| Testing | `~/.claude/domains/software-development/tdd.md` | changing code |
""",
    "code/shop/session-history.md": "# History\n\nThe last three.\n\n" + LOG_ENTRY,
    "code/shop/docs/session-log.md": f"# Log\n\n{LOG_ENTRY}\n### 2025-10-01 — laptop\n**Goal:** set up\n",
    "code/shop/session-context.md": """# Session Context

## Session Info
- **Last Updated**: 2025-11-03T09:30:00+0100
- **Machine**: laptop
- **Session Goal**: round the totals

## Key Decisions

## Next Session Task
task: true
file: docs/pending-refunds.md
description: finish refunds
""",
    "code/shop/docs/pending-refunds.md": "<!-- Action: act -->\n# Refunds\n",
    "code/shop/docs/decisions.md": """# Decisions

## Architecture

### Store cents
**Date:** 2025-09-01
**Decision:** Floats lose pennies.

## Rejected
""",
    "code/shop/backlog.md": "# Backlog\n- [ ] [P2] `S-1` Coupons\n- [?] Search\n- [x] Cart\n",
}
