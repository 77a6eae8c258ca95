"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numba.extending

# Untyped, since callers leave out the typing context that numba passes as the first argument.
intrinsic: Any = numba.extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile without fast-math, so that results do not depend on the processor."""
    try:
        return numba.njit(function, cache=True, error_model="numpy")
    except RuntimeError:  # A read-only environment with no home folder has nowhere to cache.
        return numba.njit(function, error_model="numpy")
