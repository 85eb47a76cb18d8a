"""judge_corpus.py PLUGIN: print the deployed guards' verdicts on a JSON list of calls. Runs on Python 3.9."""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    config = json.loads(Path(sys.argv[1], "machine.json").read_text())
    protocol = import_module("pack.hook_protocol")
    guards = import_module("pack.hooks.handlers.guards")
    results = []
    for payload in json.load(sys.stdin):
        response = protocol.HookResponse()
        _, verdicts = guards.run_guards(protocol.HookRequest("PreToolUse", payload, config), response)
        results.append({"verdicts": verdicts, "failures": list(map(repr, response.failures))})
    json.dump(results, sys.stdout)
