"""Run an analysis: ``python run_blip.py params.ini [resume]``."""

import sys

from bayesmap.cli import run_blip

if __name__ == "__main__":
    sys.exit(run_blip())
