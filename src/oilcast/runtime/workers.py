"""Forked worker processes, which inherit this process's imports and data."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self
from weakref import WeakValueDictionary

from oilcast.errors import OilcastError
from oilcast.runtime.failures import describe_error

_relays: WeakValueDictionary[int, Relay] = WeakValueDictionary()
_driver_connection: Connection | None = None  # set in a worker


class WorkerKilledError(OilcastError):
    pass


class Relay:
    """A callback that runs in the process that created it, also when a forked worker calls it."""

    def __init__(self, callback: Callable[..., None]) -> None:
        self.callback, self.process_id = callback, os.getpid()
        _relays[id(self)] = self

    def __call__(self, *arguments: Any) -> None:
        if _driver_connection and os.getpid() != self.process_id:
            _driver_connection.send(_Call(id(self), arguments))
        else:
            self.callback(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy on a cluster's worker does nothing."""
        return Relay, (_ignore_call,)


class WorkerPool[Task, Result]:
    """Calls `function` on up to `size` workers. Tasks and results are pickled; `function` is inherited."""

    def __init__(self, function: Callable[[Task], Result], size: int) -> None:
        self.function, self.size = function, size
        self.tasks: dict[Connection, Task] = {}  # of the busy workers
        self._processes: dict[Connection, BaseProcess] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
        for connection in list(self._processes):
            self._remove_worker(connection)

    @property
    def has_capacity(self) -> bool:
        return len(self.tasks) < self.size

    def submit_task(self, task: Task) -> None:
        for connection in [*(self._processes.keys() - self.tasks.keys()), None]:
            connection = connection or self._start_worker()
            try:
                connection.send(task)
            except ConnectionError:  # killed while idle
                self._remove_worker(connection)
            else:
                self.tasks[connection] = task
                return
        raise WorkerKilledError("A worker process was killed as it started. Run again.")

    def receive_result(self) -> tuple[Task, Result | Exception]:
        """Wait for a task to end, and meanwhile run the workers' Relay calls."""
        while True:
            ready = wait(list(self.tasks))
            for connection in [connection for connection in self.tasks if connection in ready]:
                try:
                    message = connection.recv()
                except EOFError, OSError:
                    self._remove_worker(connection)
                    message = WorkerKilledError(
                        "A worker process was killed, perhaps for lack of memory. Run again."
                    )
                if not isinstance(message, _Call):
                    return self.tasks.pop(connection), message
                _relays[message.relay_id](*message.arguments)

    def _start_worker(self) -> Connection:
        context = multiprocessing.get_context("fork")
        connection, worker_connection = context.Pipe()
        process = context.Process(target=_serve_tasks, args=(self.function, worker_connection, os.getpid()))
        with worker_connection, warnings.catch_warnings():
            # Idle native thread pools (Arrow, BLAS) trigger it. A forkserver would repeat seconds of imports.
            warnings.filterwarnings("ignore", ".* is multi-threaded, use of fork", DeprecationWarning)
            process.start()
        self._processes[connection] = process
        return connection

    def _remove_worker(self, connection: Connection) -> None:
        connection.close()
        self._processes.pop(connection).join()


@dataclass(frozen=True)
class _Call:
    relay_id: int
    arguments: tuple[Any, ...]


def _serve_tasks(function: Callable[[Any], Any], connection: Connection, driver_id: int) -> None:
    from threadpoolctl import threadpool_limits

    global _driver_connection
    _driver_connection = connection
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver handles Ctrl-C
    gc.freeze()  # or a collection would copy every page of the parent's objects
    os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that are imported later
    threadpool_limits(1)
    threading.Thread(target=_exit_with_driver, args=[driver_id], daemon=True).start()
    while True:
        task = connection.recv()
        try:
            reply = ForkingPickler.dumps(function(task))
        except Exception as error:
            reply = _serialize_error(error)
        sys.stdout.flush()
        connection.send_bytes(reply)


def _serialize_error(error: Exception) -> Any:
    if not isinstance(error, OilcastError):
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
    try:
        ForkingPickler.loads(content := ForkingPickler.dumps(error))
    except Exception:
        return ForkingPickler.dumps(OilcastError(describe_error(error)))
    return content


def _exit_with_driver(driver_id: int) -> None:
    while os.getppid() == driver_id:
        time.sleep(0.5)
    os._exit(1)


def _ignore_call(*_: Any) -> None:
    pass
