"""Locks that the engines of one process share, and blocking calls that Ctrl-C can cancel."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from weakref import WeakValueDictionary

CANCEL_INTERVAL_SECONDS = 0.05

_locks: WeakValueDictionary[Hashable, AbstractContextManager[object]] = WeakValueDictionary()
_registry_lock = threading.Lock()


def get_shared_lock(key: Hashable) -> AbstractContextManager[object]:
    """The reentrant lock of `key`. It exists while any caller holds a reference to it."""
    with _registry_lock:
        return _locks.setdefault(key, threading.RLock())


def run_cancellably[T](function: Callable[[], T], cancel: Callable[[], object]) -> T:
    """Calls `function` in a worker thread. After a `KeyboardInterrupt`, calls `cancel` until `function` returns."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    try:
        threading.Thread(target=run).start()
        return future.result()
    finally:
        while not (future.done() or future.cancel()):
            cancel()
            wait([future], CANCEL_INTERVAL_SECONDS)
