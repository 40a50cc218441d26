"""Stopping between two steps when asked to."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")]


class Stop:
    """Which signal has asked the run to stop, if any. `then` is called when the first comes."""

    def __init__(self, then: Callable[[], object] = lambda: None) -> None:
        self.signal: signal.Signals | None = None
        self.received: set[int] = set()
        self._then = then

    def listen(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # Only it gets signals.
            yield
            return
        usual = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self.listen()
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received.add(number)
        if self.signal is None:
            self._asked, self.signal = time.monotonic(), signal.Signals(number)
            self._then()
        # The way out of an environment that hangs. Launchers may pass one Ctrl-C on twice at once.
        elif number == signal.SIGINT and time.monotonic() > self._asked + 2:
            raise KeyboardInterrupt
