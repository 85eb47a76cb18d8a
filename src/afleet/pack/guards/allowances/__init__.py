"""Allowances: the operator's permission for one session to write to another project.

`afleet allow` grants nothing when a session runs it. Three hooks do, in this order:

1. PreToolUse stores the request with the id of its tool call, and asks.
2. PermissionRequest shows that Claude Code opened its prompt for that request.
3. PostToolUse for the same tool call shows that the prompt was approved.
"""
