import os
import signal
import time
from contextlib import closing

import pytest

from cgc_spark.errors import RejectedImageError
from cgc_spark.stages.isolation import Isolated


def risky(what):
    if what == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if what == "hang":
        time.sleep(600)
    return 1 / what


@pytest.mark.parametrize(
    ("what", "kind", "message"),
    [
        ("die", RejectedImageError, "crashed.*Killed"),
        ("hang", RejectedImageError, "over 1 s"),
        (0, ZeroDivisionError, "zero"),
    ],
)
def test_the_calls_after_a_failure_succeed(what, kind, message):
    with closing(Isolated(risky, seconds=1)) as call:
        assert call(2) == 0.5
        with pytest.raises(kind, match=message):
            call(what)
        assert call(4) == 0.25


def test_one_death_is_not_held_against_the_image(tmp_path):
    def dies_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            risky("die")
        return "done"

    with closing(Isolated(dies_once, seconds=60)) as call:
        assert call() == "done"
