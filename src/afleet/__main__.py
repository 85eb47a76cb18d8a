"""`python -m afleet`."""

from afleet.cli.main import main

raise SystemExit(main())
