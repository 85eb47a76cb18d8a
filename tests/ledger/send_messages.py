"""A script: run `afleet send operator TEXT` for each argument, in one process to save start-up time."""

import sys

from afleet.cli import parser
from afleet.pack.ledger import exchange_trigger

if __name__ == "__main__":
    # The test starts the exchanges itself, so that it can kill them.
    exchange_trigger.start_exchange_process = lambda config: None
    for text in sys.argv[1:]:
        assert not parser.run_command_line(["send", "operator", text])
