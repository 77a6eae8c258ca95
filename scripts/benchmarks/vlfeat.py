"""VLFeat's flat-window dense SIFT through ctypes (Debian: libvlfeat1)."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int, c_void_p
from functools import cache

import numpy as np


class _Filter(ctypes.Structure):
    _fields_ = (
        ("size_step_bounds_geometry", c_int * 13),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("frame_count", c_int),
        ("descriptor_size", c_int),
        ("frames", POINTER(c_double)),
        ("descriptors", POINTER(c_float)),
    )


@cache
def _library():
    library = ctypes.CDLL("libvl.so.1")
    library.vl_dsift_new_basic.restype = POINTER(_Filter)
    library.vl_dsift_process.argtypes = POINTER(_Filter), c_void_p
    return library


_filters = {}


def dsift(grey, step, patch):
    """Views of the centres and descriptors, good until the next call. Filters are reused."""
    key = (*grey.shape[::-1], step, patch // 4)
    if key not in _filters:
        if len(_filters) == 32:
            _library().vl_dsift_delete(_filters.pop(next(iter(_filters))))
        _filters[key] = _library().vl_dsift_new_basic(*key)
        _filters[key].contents.flat_window = 1
    pixels = grey.astype(np.float32)
    _library().vl_dsift_process(_filters[key], pixels.ctypes.data)
    done = _filters[key].contents
    frames = np.ctypeslib.as_array(done.frames, (done.frame_count, 4))
    return frames[:, :2], np.ctypeslib.as_array(done.descriptors, (done.frame_count, 128))
