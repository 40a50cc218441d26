"""Stopping when asked to: between two steps, or out of an environment that does not return."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")]
GRACE = 4.0
"""Seconds that a step gets to end after a signal, and then to heed the interruption."""
_INTERRUPTIBLE: set[CodeType] = set()
_RESTORERS: list[Callable[[], None]] = []


class Interrupted(BaseException):
    """Leaves code that went on after a signal. An environment's `except Exception` lets it by."""


def interruptible(function: F) -> F:
    """Mark a function that may be abandoned anywhere, as nothing that is saved changes in it.

    A signal's handler looks for such a function on the stack, so a step pays nothing for this.
    """
    _INTERRUPTIBLE.add(function.__code__)
    return function


class Stop:
    """Which signal has asked the run to stop, if any.

    A `guest` shares its process with a caller, and Ctrl-C must not end that.
    """

    def __init__(self, guest: bool = False) -> None:
        self.signal: signal.Signals | None = None
        self.received: set[int] = set()
        self.rescue: Callable[[], object] | None = None
        """Saves the run from the watchdog thread, if `Interrupted` does not free the main one."""
        self._guest, self._listening = guest, False
        self._asked = 0.0
        self._overdue: FrameType | None = None
        self._rescuing = threading.RLock()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if self._listening or threading.current_thread() is not threading.main_thread():
            yield  # Only the main thread gets signals.
            return
        # Python runs a handler only between bytecodes, but writes to this socket at once.
        sender, receiver = socket.socketpair()
        sender.setblocking(False)
        done = threading.Event()
        watchdog = threading.Thread(target=self._watch, args=(receiver, done), daemon=True)
        watchdog.start()
        usual_sender = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
        usual = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}

        def put_back() -> None:
            signal.set_wakeup_fd(usual_sender)
            for number, handler in usual.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

        _RESTORERS.append(put_back)
        self._listening = True
        with sender, receiver:
            try:
                yield
            finally:
                self._listening = False
                done.set()
                receiver.shutdown(socket.SHUT_RD)
                try:
                    watchdog.join()
                finally:
                    _RESTORERS.pop()()

    def _note(self, number: int, frame: FrameType | None) -> None:
        with self._rescuing:  # The run must stand still while the watchdog saves it.
            self.received.add(number)
        if self.signal is None:
            self._asked, self.signal = time.monotonic(), signal.Signals(number)
        # Launchers may pass one Ctrl-C on twice at once.
        insists = number == signal.SIGINT and time.monotonic() > self._asked + 2
        call = _interruptible_call(frame)
        if call is not None and (insists or call is self._overdue):
            raise Interrupted
        if insists:
            raise KeyboardInterrupt

    def _watch(self, receiver: socket.socket, done: threading.Event) -> None:
        while (heard := receiver.recv(1)) and heard[0] not in STOP_SIGNALS:
            pass
        call, since = None, 0.0
        while heard and not done.wait(GRACE / 20):
            if (present := _interruptible_call(_main_frame())) is not call:
                call, since = present, time.monotonic()
            elif call is not None and time.monotonic() > since + GRACE:
                self.signal, self._overdue = self.signal or signal.Signals(heard[0]), call
                _wake_main_thread()
                if time.monotonic() > since + 2 * GRACE:
                    self._abandon(self.signal)

    def _abandon(self, number: int) -> None:
        """The main thread is in compiled code, or in a loop that swallows every exception."""
        with self._rescuing:
            _wake_main_thread()  # Its handler waits for the lock, so it runs no further.
            time.sleep(0.1)
            if _interruptible_call(_main_frame()) is None:
                return
            try:
                if self.rescue is not None:
                    self.rescue()
            except Exception:
                traceback.print_exc()
            if not (self._guest and number == signal.SIGINT):
                os._exit(128 + number)


def _interruptible_call(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_code not in _INTERRUPTIBLE:
        frame = frame.f_back
    return frame


def _main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


def _wake_main_thread() -> None:
    """Make the main thread run its handler, even out of a sleep or a read."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)


def _leave_to_parent() -> None:
    """A signal to a process that an environment has forked is not meant for the run."""
    while _RESTORERS:
        _RESTORERS.pop()()


if os.name == "posix":
    os.register_at_fork(after_in_child=_leave_to_parent)
