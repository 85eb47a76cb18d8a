"""Run each submitted form once, and hold its confirmation until a page shows it."""

import asyncio
import secrets
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool

from afleet.console.actions.base import Form, compute_idempotency_key
from afleet.console.forms import FormResult

MAX_ENTRIES = 10_000


class SubmissionStore:
    """Only the event loop's thread may use this.

    It is in memory because a restart ends every sign-in, after which no earlier form is accepted.
    """

    def __init__(self, submit: Callable[[Form], FormResult]) -> None:
        self._submit = submit
        self._tasks: dict[str, asyncio.Task[FormResult]] = {}  # by idempotency key
        self._confirmations: dict[str, FormResult] = {}  # by token

    async def submit_once(self, form: Form) -> FormResult:
        """Submit `form`, unless an identical one is running or has succeeded: then return that result."""
        key = compute_idempotency_key(form) or secrets.token_hex()
        task = self._tasks.get(key)
        if task is None:
            task = asyncio.create_task(self._submit_or_forget(key, form))
            _insert_bounded(self._tasks, key, task)
        return await asyncio.shield(task)  # the second click of a double click aborts the first request

    def add_confirmation(self, result: FormResult) -> str:
        """Return a random token for which `pop_confirmation` returns `result` once."""
        token = secrets.token_hex(8)
        _insert_bounded(self._confirmations, token, result)
        return token

    def pop_confirmation(self, token: str) -> FormResult | None:
        return self._confirmations.pop(token, None)

    async def _submit_or_forget(self, key: str, form: Form) -> FormResult:
        try:
            return await run_in_threadpool(self._submit, form)
        except Exception:
            self._tasks.pop(key, None)  # so that a retry runs
            raise


def _insert_bounded[Value](entries: dict[str, Value], key: str, value: Value) -> None:
    """Set `entries[key]`, and evict the oldest entry above MAX_ENTRIES."""
    entries[key] = value
    if len(entries) > MAX_ENTRIES:
        del entries[next(iter(entries))]
