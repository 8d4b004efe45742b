"""Stop at once on an interrupt or SIGTERM, leaving no half-written file."""

import os
import signal
import sys
import threading
from typing import NoReturn

_STOPS = (signal.SIGINT, signal.SIGTERM)


def exit_on_signals() -> None:
    """Exit with 128 plus the signal's number, even in the middle of a compiled loop.

    Python runs handlers only between bytecodes of the main thread, but it writes the number to
    the wake-up descriptor at once, and kernels release the GIL: so another thread waits there.
    """
    handled = [stop for stop in _STOPS if signal.getsignal(stop) != signal.SIG_IGN]
    for stop in handled:
        signal.signal(stop, lambda number, _frame: _exit(number))
    if os.name != "posix":
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in handled:
            pass
        _exit(number)

    threading.Thread(target=watch, name="signals", daemon=True).start()


def _exit(number: int) -> NoReturn:
    try:
        # Importing here could wait on a lock, and if it is not loaded it has written nothing.
        if unfinished := sys.modules.get("vqdesign.formats.unfinished"):
            unfinished.discard_unfinished()
        if os.isatty(2):
            os.write(2, b"\n")  # leave the line of a progress bar
    finally:
        os._exit(128 + number)
