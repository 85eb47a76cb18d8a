"""The backend for an OpenAI-compatible endpoint. It has no tools, and each request carries the history."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from typing import TypedDict

import httpx2

from afleet.agents.backends.endpoints import resolve_endpoint
from afleet.agents.backends.protocol import Conversation
from afleet.pack import files, machine_config
from afleet.pack.credentials import MASK
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.vault.runtime import Vault

HISTORY_VERSION = 1
MAX_HISTORY_LENGTH = 100_000  # the oldest turns are dropped first
TIMEOUT = httpx2.Timeout(30, read=1800)  # a local model can be slow

logger = logging.getLogger(__name__)


class ChatMessage(TypedDict):
    role: str
    content: str


class OpenAIBackend:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._history_path = f"{conversation.private_directory}/history.json"
        self._cancel_request: Callable[[], object] | None = None

    def run_turn(self, prompt: str) -> str:
        conversation = self._conversation
        endpoint, model = resolve_endpoint(conversation.settings.endpoints, conversation.agent["model"])
        history: list[ChatMessage] = [*self._load_history(), {"role": "user", "content": prompt}]
        body = {
            "model": model,
            "messages": [{"role": "system", "content": conversation.instructions}, *history],
        }
        url = endpoint["url"].rstrip("/") + "/chat/completions"
        answer = self._request_completion(url, body, _read_api_key(endpoint.get("secret")))
        conversation.append_transcript("assistant", answer)
        self._save_history([*history, {"role": "assistant", "content": answer}])
        return answer

    def interrupt(self) -> None:
        if self._cancel_request:
            self._cancel_request()

    def close(self) -> None:
        """Do nothing: this backend starts no process."""

    def _request_completion(self, url: str, body: object, api_key: str) -> str:
        try:
            response = asyncio.run(self._post_json(url, body, api_key))
        except asyncio.CancelledError:
            raise AfleetError("The request was cancelled.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            logger.info("POST %s failed: %s", url, type(error).__name__)
            raise AfleetError(
                f"{url} gave no answer ({type(error).__name__}). Check that the server is running."
            ) from None
        logger.info("POST %s returned %d", url, response.status_code)
        text = response.text
        if api_key:
            text = text.replace(api_key, MASK)  # some servers echo a key that they reject
        if not response.is_success:
            raise AfleetError(f"{url} answered {response.status_code}: {text[:500]}")
        try:
            return str(json.loads(text)["choices"][0]["message"]["content"] or "")
        except ValueError, LookupError, TypeError:
            raise AfleetError(
                f"{url} sent no chat completion. Check its `url:`, which often ends in /v1."
            ) from None

    async def _post_json(self, url: str, body: object, api_key: str) -> httpx2.Response:
        """Send the request in a task that `interrupt` can cancel."""
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._cancel_request = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            async with httpx2.AsyncClient(timeout=TIMEOUT) as client:
                return await client.post(url, json=body, headers=headers)
        finally:
            self._cancel_request = None

    def _load_history(self) -> list[ChatMessage]:
        stored = json.loads(files.read_file(self._history_path) or b"{}")
        return list(stored["messages"]) if stored.get("version") == HISTORY_VERSION else []

    def _save_history(self, history: list[ChatMessage]) -> None:
        length = sum(len(message["content"]) for message in history)
        while length > MAX_HISTORY_LENGTH and len(history) > 2:
            prompt, answer, *history = history
            length -= len(prompt["content"]) + len(answer["content"])
        data = json.dumps({"version": HISTORY_VERSION, "messages": history}).encode()
        files.write_private(self._history_path, data, durable=True)


def _read_api_key(secret_name: str | None) -> str:
    if not secret_name:
        return ""
    config_directory = get_local_paths().config
    enrolment = machine_config.read_config()
    root = enrolment[1] if enrolment else config_directory
    value = Vault(root, config_directory).read_secret(secret_name).strip()
    if not re.fullmatch(rb"[ -~]+", value):
        raise AfleetError(f'The secret "{secret_name}" is not one line of ASCII. Set it again.')
    return value.decode()
