#!/opt/rolecall/bin/python -IS
"""Usage: /tini [-s] [-g] [-e STATUS] -- PROGRAM [ARGUMENT...]

Runs the program, passes signals on to it, reaps orphans, and exits as the program did.
  -s         adopt orphans even when not process 1 (or set TINI_SUBREAPER)
  -g         signal the program's whole process group (or set TINI_KILL_PROCESS_GROUP)
  -e STATUS  exit with 0 when the program exits with STATUS
"""

# Operators' Dockerfiles name /tini in their ENTRYPOINT. This stands in for that program, so that
# the image needs neither a compiler nor a binary for each architecture.

import getopt
import os
import signal
import sys
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def become(command: list[str]) -> None:
    os.setpgid(0, 0)
    with suppress(OSError):  # there is seldom a terminal
        os.tcsetpgrp(0, os.getpid())
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"tini: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def supervise(command: list[str], whole_group: bool) -> int:
    signals = signal.valid_signals()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, no exit could be seen
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    if (child := os.fork()) == 0:
        become(command)
    while True:
        received = signal.sigwait(signals)
        if received != signal.SIGCHLD:
            with suppress(ProcessLookupError):
                os.kill(-child if whole_group else child, received)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                status = os.waitstatus_to_exitcode(ended[1])
                return status if status >= 0 else 128 - status


def main() -> int:
    try:
        options, command = getopt.getopt(sys.argv[1:], "sge:vw", ["version"])
        clean = [int(value) for flag, value in options if flag == "-e"]
    except (getopt.GetoptError, ValueError) as error:
        sys.exit(f"tini: {error}\n{__doc__}")
    flags = dict(options)
    if "--version" in flags:
        print("rolecall's stand-in for tini")
        return 0
    if not command:
        sys.exit(__doc__)
    if "-s" in flags or "TINI_SUBREAPER" in os.environ:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    status = supervise(command, "-g" in flags or "TINI_KILL_PROCESS_GROUP" in os.environ)
    return 0 if status in clean else status


if __name__ == "__main__":
    sys.exit(main())
