"""Environments that stop answering, in each of the ways in which real ones do."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

from toy_envs import Walk


def sleep():
    time.sleep(300)


def retry():
    while True:
        with contextlib.suppress(BaseException):
            time.sleep(300)


def deadlock(library=ctypes.CDLL):
    """In compiled code, which no signal ends."""
    mutex = ctypes.create_string_buffer(128)
    for _ in range(2):
        library(None).pthread_mutex_lock(mutex)


def hold_python():
    Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '300']).pid}")
    Path("frozen").touch()
    deadlock(ctypes.PyDLL)


def fork_and_die():
    if not (child := os.fork()):
        sleep()
        os._exit(0)
    Path("pids").write_text(str(child))
    os.kill(os.getpid(), signal.SIGKILL)


class Frozen(Walk):
    """Freezes at step `at` if a file named `trouble` exists, and then cannot be closed either."""

    def __init__(self, how, at, send=None):
        super().__init__()
        self.how, self.freeze_at, self.send, self.frozen = globals()[how], at, send, False

    def step(self, action):
        if self.steps + 1 == self.freeze_at and Path("trouble").exists():
            self.frozen = True
            if self.send:
                os.kill(os.getpid(), signal.Signals[self.send])
            self.how()
        return super().step(action)

    def close(self):
        if self.frozen:
            sleep()
