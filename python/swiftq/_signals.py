"""Signal handlers whose exceptions the extension raises again if an environment swallows them."""

import signal
import threading
from collections.abc import Callable
from types import FrameType

from swiftq._swiftq import Stopped, keep_raised

Handler = Callable[[int, FrameType | None], object]
HANG_UP = getattr(signal, "SIGHUP", None)


class Kept:
    """A handler that also gives the extension whatever it raises."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            keep_raised(error)
            raise


def wrap_handlers() -> Callable[[], None]:
    """Wraps the program's handlers of Ctrl-C and SIGTERM, and gives a function that undoes it."""
    wrapped = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if callable(handler) and not isinstance(handler, Kept):
                wrapped[number] = Kept(handler)
                signal.signal(number, wrapped[number])

    def restore() -> None:
        for number, kept in wrapped.items():
            # A handler that was set in the meantime stays.
            if kept is signal.getsignal(number):
                signal.signal(number, wrapped[number].handler)

    return restore


def stop_on_signals() -> None:
    """Makes Ctrl-C, SIGTERM and a closed terminal stop the command, even during a step."""

    def stop(number: int, _: FrameType | None) -> None:
        if number == HANG_UP:
            # The system and the shell each send one, and the second must not disturb the saving.
            signal.signal(number, signal.SIG_IGN)
        raise Stopped

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, Kept(stop))
    # `nohup` asks for a run to outlive its terminal by ignoring the signal.
    if HANG_UP is not None and signal.getsignal(HANG_UP) != signal.SIG_IGN:
        signal.signal(HANG_UP, Kept(stop))
