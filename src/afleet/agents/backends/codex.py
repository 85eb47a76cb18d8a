"""The Codex backend: one `codex app-server` for each agent, kept running between turns."""

import json
import os
import subprocess

from afleet.agents.backends.process import SubprocessBackend, WatchedProcess
from afleet.agents.backends.protocol import Conversation, ensure_exchange_directory
from afleet.codex.rpc import RpcConnection
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject

SESSION_NOT_FOUND = "no rollout found"
# The results that decline each approval request, since no user is present.
DECLINING_RESULTS = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}
METHOD_NOT_FOUND = -32601  # JSON-RPC's error code


class CodexBackend(SubprocessBackend):
    _connection: RpcConnection  # to `process`

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self._turn_id = ""  # of the turn that is running
        self._last_message = ""
        self._completed_turn: JsonObject | None = None

    def run_turn(self, prompt: str) -> str:
        self._last_message = ""
        self._completed_turn = None
        try:
            if not self.process or self.process.child.poll() is not None:
                self._start_server()
                self._open_thread()
            turn_input = [{"type": "text", "text": prompt}]
            self._connection.call(
                "turn/start", {"threadId": self.conversation.session_id, "input": turn_input}
            )
            while self._completed_turn is None:
                self._connection.receive_message()
        except AfleetError:
            self.close()
            self.process = None  # the next turn starts a new server
            raise
        finally:
            self._turn_id = ""
        status = self._completed_turn["status"]
        if status != "completed":
            error = self._completed_turn.get("error") or {}
            raise AfleetError(f"Codex: {error.get('message') or status}")
        return self._last_message

    def interrupt(self) -> None:
        turn_id = self._turn_id
        self._turn_id = ""
        if turn_id:
            params = {"threadId": self.conversation.session_id, "turnId": turn_id}
            self._connection.send_request("turn/interrupt", params)
        else:  # the turn has not started, or this is the second interrupt
            super().interrupt()

    def _start_server(self) -> None:
        process = WatchedProcess(
            ["codex", "app-server"], self.conversation.working_directory, subprocess.PIPE
        )
        self.process = process
        self._connection = RpcConnection(process.child, process.build_exit_error, self._handle_message)
        self._connection.initialize()

    def _open_thread(self) -> None:
        """Resume or fork the conversation's thread, or start one if Codex has none saved."""
        conversation = self.conversation
        options = self._build_thread_options()
        if conversation.session_id:
            method = "thread/fork" if conversation.is_taken_over else "thread/resume"
            params = {**options, "threadId": conversation.session_id, "excludeTurns": True}
            try:
                conversation.begin_session(self._connection.call(method, params)["thread"]["id"])
                return
            except AfleetError as error:
                if SESSION_NOT_FOUND not in str(error) or conversation.is_taken_over:
                    raise
            conversation.discard_session()
        conversation.begin_session(self._connection.call("thread/start", options)["thread"]["id"])

    def _build_thread_options(self) -> JsonObject:
        conversation = self.conversation
        controls_agents = conversation.agent["rank"] != "child"
        mcp_server = {
            **conversation.mcp_server,
            # Codex hides most variables from an MCP server, including the one that identifies the agent.
            "env_vars": list(os.environ),
            "default_tools_approval_mode": "approve",
            "enabled": controls_agents,
            "required": controls_agents,  # otherwise the first turn starts before the tools are loaded
            "startup_timeout_sec": 60,
        }
        # A thread's list replaces the one in config.toml, so it has to repeat that.
        writable_roots = [*self._read_configured_writable_roots(), ensure_exchange_directory()]
        return {
            "cwd": conversation.working_directory,
            "model": conversation.agent["model"] or None,
            "approvalPolicy": "never",
            "sandbox": "danger-full-access" if conversation.settings.bypass else "workspace-write",
            "developerInstructions": conversation.instructions,
            "config": {
                "mcp_servers.afleet": mcp_server,
                "sandbox_workspace_write.writable_roots": writable_roots,
            },
        }

    def _read_configured_writable_roots(self) -> list[str]:
        config = self._connection.call("config/read", {"cwd": self.conversation.working_directory})["config"]
        sandbox = config.get("sandbox_workspace_write") or {}
        return list(sandbox.get("writable_roots") or ())

    def _handle_message(self, message: JsonObject) -> None:
        method = message.get("method")
        params = message.get("params") or {}
        if method and "id" in message:
            self._decline_request(method, message["id"])
        elif params.get("threadId") != self.conversation.session_id:
            return  # a subagent's notification
        elif method == "turn/started":
            self._turn_id = params["turn"]["id"]
        elif method == "turn/completed":
            self._completed_turn = params["turn"]
        elif method == "item/completed":
            self._record_item(params["item"])

    def _decline_request(self, method: str, request_id: object) -> None:
        self.conversation.append_transcript("notice", f"Codex asked for {method}, and was refused.")
        if method in DECLINING_RESULTS:
            self._connection.send_message({"id": request_id, "result": DECLINING_RESULTS[method]})
        else:
            error = {"code": METHOD_NOT_FOUND, "message": "Nobody is here to answer."}
            self._connection.send_message({"id": request_id, "error": error})

    def _record_item(self, item: JsonObject) -> None:
        append_transcript = self.conversation.append_transcript
        if item["type"] == "agentMessage":
            self._last_message = item["text"]
            append_transcript("assistant", item["text"])
        elif item["type"] == "commandExecution":
            append_transcript("tool", item["command"])
        elif item["type"] == "fileChange":
            append_transcript("tool", "edit " + " ".join(change["path"] for change in item["changes"]))
        elif item["type"] == "mcpToolCall":
            append_transcript("tool", f"{item['server']} {item['tool']} {json.dumps(item.get('arguments'))}")
