"""`python -m compjax`."""

from compjax.cli import main

raise SystemExit(main())
