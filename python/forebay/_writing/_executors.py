"""Handing tasks to a `concurrent.futures.Executor` or a Dask `Client`."""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

from .._common._errors import UsageError

Job = TypeVar("Job")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    """What a `concurrent.futures.Executor` and a Dask `Client` share."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...


def check(executor: Executor | None) -> None:
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}.")


class _Shared(Generic[Job]):
    """What all tasks of a run need. A process unpickles it for its first task only, so a dataset is opened once there.

    Its token also keeps an executor that remembers results from taking a task for one of an earlier run.
    """

    def __init__(self, job: Job) -> None:
        self.token, self._job, self._pickled = os.urandom(16).hex(), job, b""

    def get(self) -> Job:
        return self._job

    def _pickle(self) -> bytes:
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self._job))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            advice = "Keep locks and open files out of its callables, or use threads."
            raise UsageError(f"the work cannot be sent to other processes: {error}. {advice}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        self._pickled = self._pickled or self._pickle()
        return _Arrived, (self.token, self._pickled)

    def __dask_tokenize__(self) -> str:
        return self.token


_latest: dict[str, Any] = {}
# By process, since a forked child may inherit a lock that is held.
_unpickling: dict[int, threading.Lock] = {}


class _Arrived:
    """`_Shared` in another process. The task unpickles it, so that a failure is the task's and not the worker's."""

    def __init__(self, token: str, pickled: bytes) -> None:
        self.token, self._pickled = token, pickled

    def get(self) -> Any:
        with _unpickling.setdefault(os.getpid(), threading.Lock()):
            if self.token not in _latest:
                _latest.clear()
                _latest[self.token] = pickle.loads(self._pickled)
            return _latest[self.token]


def _do(work: Callable[[Job, Task], Result], shared: _Shared[Job], task: Task) -> Result:
    return work(shared.get(), task)


@contextlib.contextmanager
def handed_out(
    executor: Executor, work: Callable[[Job, Task], Result], job: Job, tasks: Sequence[Task]
) -> Iterator[Iterator[Result]]:
    """The results of `work(job, task)`, in order. No task runs on after the block has ended."""
    shared, futures = _Shared(job), list[Any]()

    def results() -> Iterator[Result]:
        while futures:
            result = futures[-1].result()
            futures.pop()
            yield result

    try:
        for task in tasks:
            futures.append(executor.submit(_do, work, shared, task))
        futures.reverse()
        yield results()
    finally:
        for future in [future for future in futures if not future.cancel()]:
            with contextlib.suppress(Exception):
                future.result()
