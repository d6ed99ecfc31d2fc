"""Ctrl-C during a statement.

Python runs its handlers between bytecodes, and DuckDB asks for them between tasks. Neither happens while the main
thread waits for a pipeline or a server. So a thread watches the descriptor to which Python reports signals at once.
"""

import contextlib
import functools
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator

from keyjoin._errors import Error


class _Watcher:
    def __init__(self) -> None:
        self.interrupt: Callable[[], object] | None = None
        self.has_interrupted = False
        self.earlier_descriptor = -1
        self.reading_end, self.writing_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._lock = threading.Lock()
        threading.Thread(target=self._watch, name="keyjoin signals", daemon=True).start()

    def pass_on_signals(self) -> None:
        # There may be none, and the connection or the descriptor may have closed meanwhile.
        with self._lock, contextlib.suppress(Exception):
            while numbers := os.read(self.reading_end, 64):
                if signal.SIGINT in numbers and (interrupt := self.interrupt):
                    self.has_interrupted = True
                    interrupt()
                if self.earlier_descriptor >= 0:
                    os.write(self.earlier_descriptor, numbers)

    def _watch(self) -> None:
        poller = select.poll()
        poller.register(self.reading_end, select.POLLIN)
        while poller.poll() == [(self.reading_end, select.POLLIN)]:
            self.pass_on_signals()


@functools.cache
def _watcher_of(_process_id: int) -> _Watcher:
    """A forked child has no threads, and needs its own."""
    return _Watcher()


@contextlib.contextmanager
def interrupted_by_ctrl_c(interrupt: Callable[[], object]) -> Iterator[None]:
    """Does nothing where Ctrl-C raises no KeyboardInterrupt: in other threads, or under the program's own handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    watcher = _watcher_of(os.getpid())
    if watcher.interrupt:  # a statement within a function that another statement called
        yield
        return
    watcher.has_interrupted = False
    watcher.interrupt = interrupt
    watcher.earlier_descriptor = signal.set_wakeup_fd(watcher.writing_end)
    try:
        yield
    except RuntimeError as error:
        # When DuckDB sees the signal first, it wraps the exception.
        if isinstance(error.__cause__, KeyboardInterrupt):
            interrupt()
            raise error.__cause__ from None
        raise
    except Error as error:
        # When this thread was in an iterator or a function, the exception was raised there: it is now text, or lost.
        if watcher.has_interrupted or (error.name == "BAD_INPUT.ARROW" and "KeyboardInterrupt" in str(error)):
            raise KeyboardInterrupt from None
        raise
    finally:
        watcher.interrupt = None
        signal.set_wakeup_fd(watcher.earlier_descriptor)
        # One that the thread has yet to see would interrupt the next statement.
        watcher.pass_on_signals()
