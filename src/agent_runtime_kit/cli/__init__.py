"""The `agent-runtime` command."""

import atexit
import gc
import sys
from importlib.util import find_spec

from .exits import Exit


def main() -> None:
    if not (find_spec("typer") and find_spec("rich")):
        sys.stderr.write(
            "error: agent-runtime needs typer and rich. Install this package's [cli] extra "
            "(agent-runtime-kit[cli]), or run: pip install 'typer>=0.26' 'rich>=14'\n"
        )
        sys.exit(Exit.UNAVAILABLE)
    atexit.register(gc.freeze)  # Taking an SDK's objects apart would add a tenth of a second.
    try:
        from .app import app

        app(prog_name="agent-runtime")
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except Exception as error:
        from .errors import report

        sys.exit(report(error))
