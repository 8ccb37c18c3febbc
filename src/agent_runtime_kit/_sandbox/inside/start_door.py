"""Starts the door. Python compiles a main script each time, so this one is short."""

import os
import sys

if __name__ == "__main__":
    # This script stands for its folder's package, so that it can import its neighbors.
    __package__, __path__ = __name__, [os.path.dirname(__file__)]
    from .door import main

    main(*sys.argv[1:])
    os._exit(0)
