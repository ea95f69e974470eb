"""``python -m bayesmap``."""

import sys

from bayesmap.cli import main

sys.exit(main())
