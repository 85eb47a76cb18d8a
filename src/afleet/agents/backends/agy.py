"""The Antigravity backend: one `agy -p` for each turn. The event format follows third-party recordings."""

from afleet.agents.backends.command_line import BYPASS_ARGUMENTS
from afleet.agents.backends.process import SubprocessBackend
from afleet.pack import files
from afleet.pack.errors import AfleetError


class AgyBackend(SubprocessBackend):
    def run_turn(self, prompt: str) -> str:
        conversation = self.conversation
        # agy takes its prompt as an argument, which every user of the machine can read, so it gets a path.
        request_directory = f"{conversation.private_directory}/request"
        request_path = f"{request_directory}/request.md"
        files.write_private(request_path, f"{conversation.instructions}\n\n{prompt}".encode(errors="replace"))
        process = self.start_process(self._build_argv(request_directory, request_path))
        result = None
        for event in process.read_events():
            step = event.get("step_update") or {}
            if event.get("event") == "init" and event.get("conversation_id"):
                conversation.begin_session(event["conversation_id"])
            elif step.get("step_type") == "tool" and step.get("state") != "ACTIVE":
                conversation.append_transcript("tool", str(step.get("tool_name")))
            elif event.get("event") == "result":
                result = event.get("result")
        files.remove_file(request_path)
        if result is None:
            raise process.build_exit_error()
        process.wait()
        if result.get("status") != "SUCCESS":
            raise AfleetError(f"agy: {result.get('error') or result.get('status')}")
        answer = str(result.get("response") or "")
        conversation.append_transcript("assistant", answer)
        return answer

    def _build_argv(self, request_directory: str, request_path: str) -> list[str]:
        conversation = self.conversation
        argv = ["agy", "-p", f"Read {request_path} and answer it.", "--add-dir", request_directory]
        argv += ["--output-format", "stream-json", "--print-timeout", "24h"]
        if conversation.settings.bypass:
            argv += BYPASS_ARGUMENTS["agy"]
        else:
            argv += ["--mode", "accept-edits", "--sandbox"]
        if conversation.agent["model"]:
            argv.append(f"--model={conversation.agent['model']}")
        if conversation.session_id:
            argv.append(f"--conversation={conversation.session_id}")
        return argv
