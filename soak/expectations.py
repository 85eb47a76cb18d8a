"""The data that the fleet must preserve, and the checks that it did."""

import json
import re
import uuid

MARKER = re.compile(r"soak-[a-z]+-[0-9a-f]{10}")


def create_marker(kind):
    return f"soak-{kind}-{uuid.uuid4().hex[:10]}"


class Expectations:
    def __init__(self):
        self.messages = set()
        self.handovers = set()
        self.faults = []
        self.foreign = []  # (home, path below it, marker)
        self.sessions = self.hooks = 0

    def record_fault(self, text):
        self.faults.append(text)
        print("FAULT", text)

    def check_mail(self, home):
        texts = [message["text"] for message in home.run_json("inbox", "--all", "--limit", 10**6)]
        if miscounted := sorted(text for text in self.messages if texts.count(text) != 1):
            self.record_fault(
                f"{home.name}: {len(miscounted)} messages lost or doubled, such as {miscounted[0]}"
            )

    def check_handovers(self, home):
        listed = home.run_afleet("history", "--all", "--kind", "handover", "--limit", 10**6, "--json").stdout
        if lost := sorted(self.handovers.difference(MARKER.findall(listed))):
            self.record_fault(f"{home.name}: {len(lost)} handovers lost, such as {lost[0]}")

    def check_foreign(self):
        for home, path, text in self.foreign:
            file = home.home / path
            # The adopted page replaces another machine's own, which is kept as an original.
            originals = (original for original in home.state.glob("deploy/**/*") if original.is_file())
            if file.suffix == ".md" and any(text.encode() in original.read_bytes() for original in originals):
                continue
            if not file.exists() or text not in file.read_text():
                self.record_fault(f"{home.name}: ~/{path} lost {text}")
            elif file.suffix == ".json":
                json.loads(file.read_text())

    def check_hooks(self, home, hooks, results, may_fail=False):
        """A session of harmless steps. With `may_fail` a hook may give up, but still not block."""
        self.hooks += len(hooks)
        if not hooks:
            self.record_fault(f"{home.name}: a session fired no hook")
        for hook in hooks:
            output = hook.get("stdout", "") + hook.get("stderr", "")
            if hook.get("exit_code") == 2 or re.search(r'[dD]ecision": ?"(deny|ask|block)"', output):
                self.record_fault(f"{home.name}: {hook['hook_name']} blocked a session: {output}")
            elif not may_fail and (hook.get("exit_code") or "goes on without it" in output):
                self.record_fault(f"{home.name}: {hook['hook_name']} failed: {output}")
        for result in results:
            if result.get("is_error") and not may_fail:
                self.record_fault(f"{home.name}: a harmless step failed: {result['content']}")
