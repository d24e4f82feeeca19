"""Starting and ending worker processes."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import multiprocessing
import os
import random
import signal
import socket
import stat
import sys
import time
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from types import ModuleType
from typing import Any, NamedTuple

from .. import _native
from .._common import _generators, _transfer
from .._common._errors import UsageError, WorkerError
from .._common._reach import reachable

# Each takes a fork in each epoch, and memory of its own.
_MOST_BY_DEFAULT = 32
# For a worker to finish what it is at.
_GRACE = 1


class Launch(NamedTuple):
    """PyTorch's options for workers.

    Attributes:
        dataset: What `get_worker_info()` gives for one.
    """

    context: Any = None
    init: Callable[[int], object] | None = None
    timeout: float = 0
    is_persistent: bool = False
    dataset: Any = None

    @property
    def method(self) -> str:
        """The user's choice, or else fork: the only one that needs no guard in a script and pickles nothing."""
        own = self.context and self.context.get_start_method()
        return own or multiprocessing.get_start_method(allow_none=True) or "fork"


def default_count() -> int:
    return min(_native.cores(), _MOST_BY_DEFAULT)


def obstacle(launch: Launch, *code: object) -> str | None:
    """Why `code` has to run in the caller, if it does."""
    if multiprocessing.current_process().daemon:
        return "this process is a daemon, which may have no children"
    torch = sys.modules.get("torch")
    uses_gpu = torch and torch.cuda.is_initialized()
    if launch.method == "fork" and (uses_gpu or sys.modules.keys() & {"jax", "tensorflow", "cupy"}):
        for own in reachable(*code):
            if torch and issubclass(type(own), torch.Tensor) and own.is_cuda:
                return "it holds tensors on a GPU, which a forked process cannot use"
            if type(own) is ModuleType and (name := own.__name__.partition(".")[0]) in ("jax", "tensorflow", "cupy"):
                return f"it uses {name}, which does not survive a fork"
    return None


class _Sharing(_transfer.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pipes, and tensors that are in shared memory, stay shared."""
        reduce = ForkingPickler._extra_reducers.get(type(value))  # type: ignore[attr-defined]
        is_copied = reduce is None or (hasattr(value, "is_shared") and not value.is_shared())
        return super().reducer_override(value) if is_copied else reduce(value)


class _Parcel:
    """What a worker needs. Unless that is forked, it unpickles this itself, and so can report a failure."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            _Sharing(file := io.BytesIO(), 5).dump(self._content)
        except Exception as error:
            advice = 'Make that in the worker, or pass multiprocessing_context="fork" or num_workers=0.'
            raise UsageError(
                f"a worker that is not forked needs its code pickled, which fails: {error}. {advice}"
            ) from error
        return _Parcel, (file.getvalue(),)

    def open(self) -> Any:
        return _transfer.loads(self._content) if isinstance(self._content, bytes) else self._content


def _own_offsets() -> None:
    """Opens anew the files that were inherited for reading. The workers would all move one position in each."""
    for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(inherited := int(name), fcntl.F_GETFL)
            if flags & os.O_ACCMODE == os.O_RDONLY and stat.S_ISREG(os.fstat(inherited).st_mode):
                with open(os.open(f"/proc/self/fd/{name}", flags), "rb", buffering=0) as own:
                    own.seek(os.lseek(inherited, 0, os.SEEK_CUR))
                    os.dup2(own.fileno(), inherited, os.get_inheritable(inherited))


def _main(parcel: _Parcel, connection: Connection, place: tuple[int, int, int], owner: int, method: str) -> None:
    # The loader hears of Ctrl-C, and a notebook goes on after it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _native.become_worker(owner, method != "forkserver")
    _transfer.is_forked, _generators.local.scope = method == "fork", None
    number, count, seed = place
    try:
        _own_offsets()
        gc.freeze()
        work, init, dataset = parcel.open()
        random.seed(seed + number)
        _generators.global_ones()["numpy"].seed(random.getrandbits(64))
        if torch := sys.modules.get("torch"):
            from torch.utils.data._utils import worker

            torch.set_num_threads(1)
            torch.default_generator.manual_seed(seed + number)
            worker._worker_info = worker.WorkerInfo(id=number, num_workers=count, seed=seed + number, dataset=dataset)
        if init is not None:
            init(number)
    except Exception as error:
        connection.send_bytes(_transfer.dump_error(error))
        return
    with contextlib.suppress(ConnectionError):
        connection.send_bytes(b"")
        work(connection)


def _end(owner: int, processes: list[Any], connections: list[Connection]) -> None:
    if os.getpid() != owner:
        return
    for connection in connections:
        # Closing it would go unnoticed, since other forks have it open too.
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as own:
            own.shutdown(socket.SHUT_RDWR)
        connection.close()
    deadline = time.monotonic() + _GRACE
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()


class Workers:
    """Processes that each call `work` with their end of a connection. They end when this is closed or dropped."""

    def __init__(self, count: int, work: Callable[[Connection], object], launch: Launch, seed: int) -> None:
        self.processes, self.connections, self._timeout = list[Any](), list[Connection](), launch.timeout
        self.owner = os.getpid()
        self.close = weakref.finalize(self, _end, self.owner, self.processes, self.connections)
        context: Any = launch.context or multiprocessing.get_context(launch.method)
        parcel = _Parcel((work, launch.init, launch.dataset))
        try:
            for number in range(count):
                ours, theirs = context.Pipe()
                self.connections.append(ours)
                with theirs:
                    arguments = parcel, theirs, (number, count, seed >> 2), self.owner, launch.method
                    process = context.Process(target=_main, args=arguments, name=f"forebay-{number}", daemon=True)
                    process.start()
                self.processes.append(process)
            for number in range(count):
                if failure := self.receive(number):
                    raise _transfer.load_error(failure)
        except BaseException:
            self.close()
            raise

    @property
    def is_usable(self) -> bool:
        return self.close.alive and self.owner == os.getpid()

    def receive(self, number: int) -> bytes:
        """The next message of a worker."""
        connection, start = self.connections[number], time.monotonic()
        while not wait([connection], 0.2):
            if self._timeout and time.monotonic() - start > self._timeout:
                self.processes[number].kill()
                raise self.lost(f"a worker process timed out after {self._timeout} seconds.")
            if not self.processes[number].is_alive() and not connection.poll():
                raise self.lost("a worker process ended.")
        try:
            return connection.recv_bytes()
        except (EOFError, OSError):
            raise self.lost("a worker process ended.") from None

    def lost(self, what: str) -> WorkerError:
        """Ends all workers, and says how one was lost."""
        if "timed out" in what:
            self.close()
            return WorkerError(f"{what} Raise timeout=, or look for what it waits on with num_workers=0.")
        ended = wait([process.sentinel for process in self.processes], 1)
        self.close()
        codes = [process.exitcode for process in self.processes if process.sentinel in ended]
        code = next(filter(None, codes), 0)
        how = f"It was killed by {signal.Signals(-code).name}." if code < 0 else f"Its exit status was {code}."
        memory = " The system does that when memory runs out: lower num_workers." * (code == -signal.SIGKILL)
        return WorkerError(f"{what} {how}{memory} num_workers=0 runs the same code in this process.")
