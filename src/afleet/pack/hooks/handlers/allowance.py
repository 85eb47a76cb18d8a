"""Follow a session's `afleet allow` through the permission prompt, and grant it once it is approved."""

from __future__ import annotations

from ...guards.allowances import approval
from ...hook_protocol import HookRequest, HookResponse


def handle_event(request: HookRequest, response: HookResponse) -> None:
    if request.event == "PermissionRequest":
        approval.record_prompt(request)
    elif outcome := approval.complete_request(request):
        response.context.append(outcome)
