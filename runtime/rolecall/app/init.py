"""The duties of PID 1: reaping orphans, and passing signals on."""

import os
import signal
import sys
from collections.abc import Callable


def under_init(main: Callable[[], int]) -> int:
    """As PID 1, run `main` in a child. Reaping in its own process would steal its exit codes."""
    if os.getpid() != 1:
        return main()
    if (child := os.fork()) == 0:
        os.setpgid(0, 0)  # or Ctrl-C on a terminal would reach it twice
        sys.exit(main())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda received, _: os.kill(child, received))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
