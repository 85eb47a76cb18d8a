"""The Claude Code backend: one `claude -p` for each turn, with the prompt on stdin."""

import json

from afleet.agents.backends.process import SubprocessBackend
from afleet.agents.backends.protocol import ensure_exchange_directory
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject

SESSION_NOT_FOUND = "No conversation found"


class ClaudeBackend(SubprocessBackend):
    def run_turn(self, prompt: str) -> str:
        conversation = self.conversation
        try:
            return self._run_client(prompt)
        except AfleetError as error:
            if (
                SESSION_NOT_FOUND not in str(error)
                or not conversation.session_id
                or conversation.is_taken_over
            ):
                raise
        conversation.discard_session()
        return self._run_client(prompt)

    def _run_client(self, prompt: str) -> str:
        conversation = self.conversation
        process = self.start_process(self._prepare_argv(), prompt)
        result = None
        for event in process.read_events():
            if event.get("type") == "system" and event.get("subtype") == "init":
                conversation.begin_session(event["session_id"])
            elif event.get("type") == "assistant":
                self._record_content(event["message"]["content"])
            elif event.get("type") == "result":
                result = event
        if result is None:
            raise process.build_exit_error()
        process.wait()
        for denial in result.get("permission_denials") or ():
            notice = f"{denial.get('tool_name')} needed a permission, and was refused."
            conversation.append_transcript("notice", notice)
        if result.get("is_error"):
            details = result.get("result") or " ".join(result.get("errors") or ())
            raise AfleetError(f"Claude Code: {details}")
        return str(result.get("result") or "")

    def _record_content(self, blocks: list[JsonObject]) -> None:
        for block in blocks:
            if block["type"] == "text":
                self.conversation.append_transcript("assistant", block["text"])
            elif block["type"] == "tool_use":
                self.conversation.append_transcript("tool", f"{block['name']} {json.dumps(block['input'])}")

    def _prepare_argv(self) -> list[str]:
        """Return the command line, and write the files that it names."""
        conversation = self.conversation
        instructions_path = f"{conversation.private_directory}/instructions.md"
        files.write_private(instructions_path, conversation.instructions.encode())
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--permission-mode", "bypassPermissions" if conversation.settings.bypass else "acceptEdits"]
        argv += ["--add-dir", ensure_exchange_directory(), "--append-system-prompt-file", instructions_path]
        if conversation.agent["model"]:
            argv.append(f"--model={conversation.agent['model']}")
        if conversation.session_id:
            argv.append(f"--resume={conversation.session_id}")
        if conversation.is_taken_over:
            argv.append("--fork-session")
        if conversation.agent["rank"] != "child":
            mcp_config_path = f"{conversation.private_directory}/mcp.json"
            mcp_config = {"mcpServers": {"afleet": conversation.mcp_server}}
            files.write_private(mcp_config_path, json.dumps(mcp_config).encode())
            argv += ["--mcp-config", mcp_config_path, "--allowedTools", "mcp__afleet"]
        return argv
