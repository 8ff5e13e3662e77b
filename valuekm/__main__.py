"""The `valuekm` command as a process, and `python -m valuekm`."""

import io
import signal
import sys

from valuekm.reporting.signals import exit_at_once


def main() -> int:
    """Run the command line, ready for Ctrl-C before anything slow is imported."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, exit_at_once)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a file's name
        sys.stdout.reconfigure(errors="backslashreplace")
    from valuekm import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
