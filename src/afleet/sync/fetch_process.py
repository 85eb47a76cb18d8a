"""One background fetch: `python -m afleet.sync.fetch_process ROOT URL`. It prints any error on stderr."""

import signal
import sys

from afleet.sync.remote_access import fetch_reports

if __name__ == "__main__":
    # Unwinding terminates git, which runs in its own session.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.exit(fetch_reports(sys.argv[1], sys.argv[2]))
