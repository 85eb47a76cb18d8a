"""Importing backlog.md as tasks."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from afleet.importers.agent_fleet import ledger_writer, sessions
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.report import ImportReport
from afleet.pack.ledger import tombstones
from afleet.pack.ledger.store import Ledger
from afleet.pack.memory import marks, tasks


@pytest.mark.parametrize("share", [True, False])
def test_repeated_import_updates_tasks_and_keeps_later_commands(tmp_path, share):
    def import_backlog(text):
        (tmp_path / "backlog.md").write_text(text)
        reader = SourceReader(tmp_path, ImportReport())
        project = SimpleNamespace(id="shop", name="shop", share=share)
        ledger_writer.write_memories(ledger, reader, project, sessions.read_project_history(reader, tmp_path))
        stored = tasks.list_tasks(ledger, "shop") + tasks.list_tasks(ledger, "shop", done=True)
        return [(task["text"], task["priority"], task["done"]) for task in stored]

    with closing(Ledger(f"{tmp_path}/state", "laptop")) as ledger:
        # The note that afleet 0.1 stored for the first item.
        text = "Backlog: [P1] Coupons" + ("" if share else "\n\nWritten on laptop.")
        coupons_id = ledger.append(
            "memory.note", {"project": "shop", "time": 1, "text": text, "imported": True}
        ).id
        assert import_backlog("") == [("Coupons", "high", False)]
        assert import_backlog("- [ ] [P1] Coupons\n- [?] Search\n- [ ] Tax\n- [x] **[P4]** Cart\n") == [
            ("Coupons", "high", False),
            ("Shipped but unproven: Search", "normal", False),
            ("Tax", "normal", False),
            ("Cart", "low", True),
        ]
        marks.write_mark(ledger, coupons_id, "done", False, share=share)
        for _ in range(2):
            assert import_backlog("- [x] [P1] Coupons\n- [x] Search\n- [ ] [P0] Tax\n- [ ] [P4] Cart\n") == [
                ("Tax", "urgent", False),
                ("Coupons", "high", False),
                ("Shipped but unproven: Search", "normal", True),
                ("Cart", "low", True),
            ]
        [search] = tasks.find_tasks_by_text(ledger, "shop", "Shipped but unproven: Search")
        tombstones.forget_entry(ledger, search["id"])
        assert [text for text, _, _ in import_backlog("- [x] Search\n")] == ["Tax", "Coupons", "Cart"]
