"""Ending on SIGTERM and SIGHUP as on Ctrl-C, so that the same cleaning up is done."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

GRACE_SECONDS = 10
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def on_termination() -> Iterator[None]:
    """A signal that is ignored, as under nohup, or that already has a handler, is left so."""
    ours = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    if not ours or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        for number in ours:  # `timeout` signals twice, which would cut the cleaning up short
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    with ExitStack() as undo:
        reader, writer = socket.socketpair()
        undo.enter_context(writer).setblocking(False)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        threading.Thread(target=_exit_if_stuck, args=(reader, ours), daemon=True).start()
        for number in ours:
            undo.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def _exit_if_stuck(received: socket.socket, signals: list[int]) -> None:
    """No handler runs while the main thread is in compiled code, and a type may catch it."""
    with received:
        try:
            while number := received.recv(1):  # until the other end is closed
                if number[0] in signals:
                    received.settimeout(GRACE_SECONDS)
        except TimeoutError:
            os._exit(2)
