"""Forks once. The child carries on as Lambda's runtime; the parent waits for it to die or freeze.

The warden acts only on a dead child's journal, and neither outlives the other. So the worst that
a fault here can do is a crash like any other: the whole batch returns.
"""

from __future__ import annotations

import logging
import os
import sys
import time
from contextlib import suppress

from .._core import env
from .._core.deadline import FOREVER
from .._core.log import BatchLog, described
from .._core.outcomes import ProcessCrashed
from .._handler.settling import settle
from .._run.ledger import RUNNING
from .journal import Journal
from .watched import recalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    import _signal as signal

_TICK = 0.25  # Looking now and then is cheaper than being woken for every batch.
_LAST_WORDS = 0.05  # The share of the reserve that a frozen child has to write its traceback.


def post() -> Journal | None:
    """Returns in the child alone, with its journal; or with None, if there is no warden."""
    try:
        if not (reason := _why_not()):
            return _fork()
    except (OSError, ImportError) as error:
        reason = f"the fork failed: {error}"
    BatchLog(None).write(logging.INFO, "crashes_not_contained", reason=reason)
    return None


def _why_not() -> str | None:
    if sys.platform != "linux" or not env.inside_lambda(os.environ):
        return "this is not Lambda"
    if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
        return "SnapStart may not restore a second process"
    if "AWS_LAMBDA_MAX_CONCURRENCY" in os.environ:
        return "Managed Instances replace no process"
    if len(os.listdir("/proc/self/task")) > 1:
        return "another thread is running, and a fork would lose it"
    return None


def _fork() -> Journal:
    import faulthandler
    import fcntl

    journal = Journal()
    read, write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    awaited = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
    sys.stdout.flush()
    sys.stderr.flush()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        if child := os.fork():
            _Warden(child, journal, read, awaited).serve()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    # The kernel kills this process, whatever it is stuck in, when the pipe loses its last reader.
    fcntl.fcntl(write, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(write, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(write, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    os.close(read)
    faulthandler.enable(write)
    os.register_at_fork(after_in_child=journal.disown)
    os.register_at_fork(after_in_child=faulthandler.disable)  # Its crash is not this process's.
    return journal


class _Warden:
    def __init__(self, child: int, journal: Journal, pipe: int, awaited: set[signal.Signals]):
        self._child = child
        self._journal = journal
        self._pipe = pipe
        self._awaited = awaited
        self._froze = False
        self._told_to_stop = False

    def serve(self) -> NoReturn:
        code = 1
        try:
            with suppress(OSError), open(f"/proc/{self._child}/oom_score_adj", "wb", 0) as score:
                score.write(b"1000")  # When memory runs out, the child goes and the warden stays.
            code = self._wait()
            self._settle(code)
        except BaseException as error:
            BatchLog(None).write(logging.ERROR, "warden_failed", **described(error))
        finally:
            if code == -signal.SIGKILL and not self._froze:
                os.kill(os.getpid(), signal.SIGKILL)  # So that Lambda can tell a lack of memory.
            os._exit(code if code >= 0 else 128 - code)

    def _wait(self) -> int:
        """The child's exit code, or its signal's negative."""
        prepared = examined = FOREVER
        while not (ended := os.waitpid(self._child, os.WNOHANG))[0]:
            (sign_of_life, overdue), now = self._journal.moments(), time.monotonic()
            if now >= overdue != examined:  # Once, since no record starts this late.
                examined = overdue
                self._end_if_frozen()
            elif now >= sign_of_life != prepared:
                prepared = sign_of_life
                self._prepare()
            pause = min(overdue - now, _TICK) if now < overdue else _TICK
            heard = signal.sigtimedwait(self._awaited, pause)
            if heard and heard.si_signo != signal.SIGCHLD:
                self._told_to_stop = True
                os.kill(self._child, heard.si_signo)
        return os.waitstatus_to_exitcode(ended[1])

    def _prepare(self) -> None:
        """boto3 is slow to load and takes memory, so only for a child that seems to be frozen."""
        with suppress(Exception):  # A child that is alive may be rewriting the journal.
            if run := recalled(self._journal):
                run.host.warm_up(run.job.arn)

    def _end_if_frozen(self) -> None:
        """Only within a record: a commit, or the child's own settling, may yet finish in time."""
        with suppress(Exception):
            run = recalled(self._journal)
            if run and RUNNING in run.ledger.entries and run.job.deadline.work < time.monotonic():
                self._froze = True
                os.kill(self._child, signal.SIGABRT)  # For faulthandler.
                signal.sigtimedwait({signal.SIGCHLD}, run.job.deadline.reserve * _LAST_WORDS)
                os.kill(self._child, signal.SIGKILL)
                os.waitid(os.P_PID, self._child, os.WEXITED | os.WNOWAIT)

    def _settle(self, code: int) -> None:
        if not (run := recalled(self._journal)):
            return
        error = ProcessCrashed("the process froze" if self._froze else _ending(code))
        with suppress(BlockingIOError):
            error.add_note(os.read(self._pipe, 1 << 16).decode(errors="replace"))
        run.crashed(error, frozen=self._froze, excused=self._told_to_stop)
        settle(run)


def _ending(code: int) -> str:
    from signal import Signals

    if code >= 0:
        return f"the process exited with code {code}"
    name = next((each.name for each in Signals if each == -code), f"signal {-code}")
    hint = ", as when memory runs out" if name == "SIGKILL" else ""
    return f"the process was killed by {name}{hint}"
