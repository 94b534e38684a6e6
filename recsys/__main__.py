"""`python -m recsys`, which is how `torchrun` starts its processes."""

import sys

from recsys.cli import main

if __name__ == "__main__":
    sys.exit(main())
