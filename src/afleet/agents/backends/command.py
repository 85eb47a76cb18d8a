"""The backend for any program: it runs once for each message, reads stdin and prints the answer."""

import shlex

from afleet.agents.backends.process import SubprocessBackend

MAX_OUTPUT_BYTES = 1_000_000


class CommandBackend(SubprocessBackend):
    def run_turn(self, prompt: str) -> str:
        conversation = self.conversation
        argv = shlex.split(conversation.agent["command"])
        process = self.start_process(argv, f"{conversation.instructions}\n\n{prompt}\n")
        answer = process.stdout.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
        while process.stdout.read(MAX_OUTPUT_BYTES):
            pass  # discard the excess, so that the program does not block on the pipe
        if answer:
            conversation.append_transcript("assistant", answer)
        if process.wait() != 0:
            raise process.build_exit_error()
        return answer
