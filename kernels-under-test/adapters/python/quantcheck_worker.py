"""Starts a Python worker. Run by path, it finds the package beside it in any environment."""

import sys

from quantcheck._worker import main

if __name__ == "__main__":
    main(sys.argv[1:])
