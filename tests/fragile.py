"""A model whose decoder crashes or hangs on request. Workers import it from the checkout."""

import ctypes
import time

from cgc_spark.model import Model


class FragileModel(Model):
    def describe(self, image):
        if image == b"crash":
            ctypes.string_at(0)
        if image == b"hang":
            time.sleep(600)
        return super().describe(image)
