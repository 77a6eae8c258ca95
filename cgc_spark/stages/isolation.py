"""Run a function in a child process, so that an image that crashes or hangs it stops nothing."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from cgc_spark.errors import RejectedImageError


class Isolated:
    """The child is forked, so it starts in milliseconds with the model and kernels loaded."""

    def __init__(self, function: Callable[..., Any], *, seconds: float) -> None:
        self._function, self._seconds = function, seconds
        self._child: tuple[int, Connection] | None = None

    def __call__(self, *arguments: Any) -> Any:
        # The first death may be another's doing, such as the system's want of memory.
        for _ in range(2):
            _, pipe = self._child = self._child or self._fork()
            try:
                pipe.send(arguments)
                result = pipe.recv()
            except (EOFError, OSError):
                code = self.close()
                if code == -signal.SIGALRM:
                    raise RejectedImageError(
                        f"took over {self._seconds:g} s; see run.image_seconds"
                    ) from None
                continue
            if isinstance(result, Exception):
                raise result
            return result
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise RejectedImageError(f"crashed its worker twice ({cause})")

    def close(self) -> int:
        if self._child is None:
            return 0
        (pid, pipe), self._child = self._child, None
        pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _fork(self) -> tuple[int, Connection]:
        ours, theirs = multiprocessing.Pipe()
        pid = os.fork()
        if pid == 0:
            ours.close()
            self._serve(theirs)
        theirs.close()
        return pid, ours

    def _serve(self, pipe: Connection) -> NoReturn:
        """The child times itself, so that a hung one ends even when its parent has been killed."""
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            while True:
                arguments = pipe.recv()
                signal.setitimer(signal.ITIMER_REAL, self._seconds)
                try:
                    result = self._function(*arguments)
                except Exception as error:
                    error.add_note(traceback.format_exc())
                    result = error
                signal.setitimer(signal.ITIMER_REAL, 0)
                pipe.send(result)
        finally:
            os._exit(0)
