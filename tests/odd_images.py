"""One picture in the forms that real collections hold, each with its expected outcome.

same: decodes to the reference's pixels. close: a lossy copy. empty: an image with nothing to
describe. rejected: recorded with a reason. ignored: only counted.
"""

import io
import struct
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

REFERENCE = "reference.png"
NAMES = [
    *("SHOUTING.PNG", "bare", "two  gaps.png", "na\u00efve.png", "re\u0301sume\u0301.png"),
    *("写真.png", "x%20y.png", "x y.png", "50%.png", "no#1.png", "shot[2].png", "{b}.png"),
    *("any*.png", "a,b.png", "09:15.png", "_IMG1.png", ".hidden.png", "_raw/deep.png", "=1+1.png"),
]


class OddImage(NamedTuple):
    name: str
    outcome: str
    data: bytes


def picture(seed=0, height=96, width=128):
    """Smooth grey texture with no symmetry, from black to white, with a white corner."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
    pixels[:16, :16], pixels[-1, -1] = 255, 0
    return pixels


def saved(pixels, kind="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def raw_png(width, height, depth, colour_type, rows):
    """A PNG that Pillow cannot write: 16-bit colour, or a header with no pixels behind it."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def stored_with_orientation(pixels, tag, kind, **options):
    """The EXIF standard's table of where the stored first row and column are shown."""
    stored = pixels[:: -1 if tag in (3, 4, 7, 8) else 1, :: -1 if tag in (2, 3, 6, 7) else 1]
    exif = Image.Exif()
    exif[0x0112] = tag
    return saved(np.ascontiguousarray(stored.T if tag > 4 else stored), kind, exif=exif, **options)


def _lossless(grey):
    rgb = np.dstack([grey] * 3)
    yield REFERENCE, saved(rgb)
    yield "png_inside.jpg", saved(rgb)
    yield "rgb.bmp", saved(rgb, "BMP")
    yield "grey.pgm", saved(grey, "PPM")
    yield "exact.webp", saved(rgb, "WEBP", lossless=True)
    yield "palette.png", saved(Image.fromarray(grey).convert("P"))
    later = {"save_all": True, "append_images": [Image.fromarray(255 - grey)]}
    yield "pages.tif", saved(grey, "TIFF", **later)
    yield "frames.gif", saved(grey, "GIF", **later)
    for bits in (10, 12, 16):
        deep = np.rint(grey / 255 * (2**bits - 1)).astype(np.uint16)
        yield f"bits{bits}.png", saved(deep)
        yield f"bits{bits}.tif", saved(deep, "TIFF")
        rows = [row.tobytes() for row in np.dstack([deep] * 3).astype(">u2")]
        yield f"colour{bits}.png", raw_png(*grey.shape[::-1], 16, 2, rows)
    for name, values in {"unit": grey / 255, "bytes": grey, "signed": grey / 50 - 2}.items():
        yield f"float_{name}.tif", saved(values.astype(np.float32), "TIFF")
    hidden, alpha = grey.copy(), np.full_like(grey, 255)
    hidden[:16, :16], alpha[:16, :16] = grey[-16:, -16:], 0
    yield "rgba.png", saved(np.dstack([hidden] * 3 + [alpha]))
    yield "grey_alpha.png", saved(np.dstack([hidden, alpha]))
    for kind in ("PNG", "TIFF"):
        yield f"turned.{kind.lower()}", stored_with_orientation(grey, 6, kind)
    for name in NAMES:
        yield f"names/{name}", saved(rgb)


def _lossy(grey):
    rgb = Image.fromarray(grey).convert("RGB")
    yield "print.jpg", saved(rgb.convert("CMYK"), "JPEG", quality=95)
    yield "progressive.jpg", saved(rgb, "JPEG", quality=95, progressive=True)
    yield "bad_exif.jpg", saved(rgb, "JPEG", quality=95, exif=b"Exif\0\0not a directory")
    yield "turned.avif", stored_with_orientation(grey, 6, "AVIF", quality=95, max_threads=1)
    for tag in range(1, 9):
        yield f"orientation{tag}.jpg", stored_with_orientation(grey, tag, "JPEG", quality=95)


@cache
def odd_images():
    grey = picture()
    jpeg, png = saved(grey, "JPEG"), saved(grey)
    groups = {
        "same": dict(_lossless(grey)),
        "close": dict(_lossy(grey)),
        "empty": {
            "dot.png": saved(grey[:1, :1]),
            "thread.png": saved(np.tile(grey[:, 40:42], (10, 1))),
            "blank.png": saved(np.full_like(grey, 90)),
        },
        "rejected": {
            "nothing.jpg": b"",
            "half.jpg": jpeg[: len(jpeg) // 2],
            "half.png": png[: len(png) // 2],
            "forbidden.jpg": b"<html><body>403 Forbidden</body></html>",
            "drawing.eps": saved(grey, "EPS"),
            "huge.png": raw_png(30_000, 30_000, 8, 0, []),
        },
        "ignored": dict.fromkeys(
            [".DS_Store", "Thumbs.db", "._dot.png", "__MACOSX/x.png", "dot.xmp", "README"], b"\0\1"
        ),
    }
    return [OddImage(n, outcome, d) for outcome, found in groups.items() for n, d in found.items()]


def write_odd_images(folder):
    """Write the files, and return each one's outcome by its id."""
    for image in odd_images():
        path = Path(folder, image.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image.data)
    return {image.name: image.outcome for image in odd_images()}
