"""Fresh processes at little cost: a server imports the libraries once, and forks for each job.

The server does no other work, so no job inherits anything from another.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from .._common._errors import ForebayError
from . import _watch

T = TypeVar("T")
_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from forebay.bench._server import serve; serve()"

# What all jobs share, in the main process and in each server.
shared: dict[str, Any] = {}


class Look(NamedTuple):
    """A job's processes at one moment: memory beyond the idle server's, and processor time so far."""

    time: float
    memory: _watch.Memory
    cpu_seconds: float


class Server:
    def __init__(self, modules: Iterable[str], folder: Path) -> None:
        self._outcome, self._log = folder / f"outcome{id(self)}", folder / f"log{id(self)}"
        self._job: int | None = None
        self._known: set[str] = set()
        ours, theirs = socket.socketpair()
        arguments = [json.dumps(sys.path), str(theirs.fileno()), str(self._outcome), *modules]
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-W", "ignore", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | {"TMPDIR": str(folder)},
            )
        self._connection = Connection(ours.detach())
        self.idle = _watch.Memory(0, 0)

    def _last_words(self) -> str:
        return (self._log.read_text(errors="replace").strip().splitlines() or ["no message"])[-1]

    def _ask(self, *message: Any) -> Any:
        try:
            if message:
                self._connection.send(message)
            return self._connection.recv()
        except (EOFError, OSError):
            raise ForebayError(f"the measuring process ended: {self._last_words()}") from None

    def run(self, job: Callable[[], T]) -> tuple[T, list[Look]]:
        """The job's result, or its exception, and looks at it while it ran."""
        for name in shared.keys() - self._known:
            self._ask("keep", cloudpickle.dumps({name: shared[name]}))
            self._known.add(name)
        self._ask("wait", b"")
        self.idle = _watch.memory([self._process.pid])
        self._outcome.unlink(missing_ok=True)
        self._job = group = self._ask("run", cloudpickle.dumps(job))
        meter, gauge = _watch.Meter(group), _watch.Gauge(self._process.pid, group, self.idle)
        looks = [Look(time.monotonic(), self.idle, 0)]
        while not self._connection.poll(0.025):
            looks.append(Look(time.monotonic(), gauge.read(), meter.read()[0]))
        status, self._job = self._ask(), None
        if status:
            hint = "It may have run out of memory." if status == -signal.SIGKILL else self._last_words()
            raise ForebayError(f"the measured process ended with the status {status}. {hint}")
        result, error = pickle.loads(self._outcome.read_bytes())
        if error is not None:
            raise error
        return result, looks

    def close(self) -> None:
        """Ends the server and its job, and returns when neither can write any more."""
        self._connection.close()
        self._process.terminate()
        self._process.wait()
        if self._job is not None:
            _end(self._job)


def _end(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _do(job: bytes, outcome: Path) -> None:
    result: tuple[Any, Exception | None]
    try:
        result = pickle.loads(job)(), None
    except Exception as error:
        is_ours = isinstance(error, ForebayError | OSError)
        result = None, error if is_ours else ForebayError(f"{type(error).__name__}: {error}")
    outcome.write_bytes(pickle.dumps(result))


def _fork(job: bytes, outcome: Path, connection: Connection) -> int:
    """Runs a job in a process group of its own, which ends with it, with the server, or with the main process."""
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            connection.close()
            _do(job, outcome)
            os._exit(0)
        finally:
            os._exit(1)
    try:
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        connection.send(pid)
        # Only the end of the connection can arrive meanwhile.
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) and not connection.poll(0.01):
            pass
    finally:
        _end(pid)
        status = os.waitpid(pid, 0)[1]
    return os.waitstatus_to_exitcode(status)


def serve() -> None:
    _, _, descriptor, outcome, *modules = sys.argv
    connection = Connection(int(descriptor))
    for module in ("numpy.random", "forebay._common._arrays", *modules):
        importlib.import_module(module)
    gc.freeze()  # or each job's first collection would copy every page that has an object
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.suppress(EOFError, ConnectionError, SystemExit):
        while True:
            kind, content = connection.recv()
            if kind == "keep":
                shared.update(pickle.loads(content))
            connection.send(_fork(content, Path(outcome), connection) if kind == "run" else None)
            del content
    os._exit(0)
