import io
import struct

import numpy as np
import pytest
from PIL import Image

from cgc_spark.errors import RejectedImageError
from cgc_spark.vision import decode as module
from cgc_spark.vision.decode import decode, from_array
from tests.odd_images import odd_images, picture, raw_png, saved


def having(*outcomes):
    found = [image for image in odd_images() if image.outcome in outcomes]
    return pytest.mark.parametrize("image", found, ids=lambda image: image.name)


@having("same", "close")
def test_every_form_gives_the_picture(image):
    pixels = decode(image.data, long_side=300)
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable
    assert np.abs(pixels.astype(int) - picture()).mean() <= (0 if image.outcome == "same" else 2)


@having("rejected")
def test_bad_files_are_rejected(image):
    with pytest.raises(RejectedImageError):
        decode(image.data, long_side=300)


def test_colours_and_half_transparency():
    rgba = np.array([[[255, 0, 0, 255], [0, 255, 0, 255], [0, 0, 255, 255], [0, 0, 0, 51]]], "u1")
    assert decode(saved(rgba), long_side=9).tolist() == [[76, 150, 29, 204]]
    assert from_array(rgba, long_side=9).tolist() == [[76, 150, 29, 204]]
    assert from_array(rgba / 255, long_side=9).tolist() == [[76, 150, 29, 204]]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_shrinking_averages_blocks(kind):
    large = np.array(Image.fromarray(picture()).resize((1280, 960)))
    means = large.reshape(96, 10, 128, 10).mean(axis=(1, 3))
    assert np.abs(decode(saved(large, kind), long_side=128) - means).mean() < 1.5


def test_a_sliver_keeps_one_pixel():
    assert decode(saved(np.zeros((2000, 2), "u1")), long_side=100).shape == (100, 1)


def test_an_array_gives_what_its_file_gives():
    rgb = np.dstack([picture(seed) for seed in range(3)])
    assert np.array_equal(from_array(rgb, long_side=50), decode(saved(rgb), long_side=50))
    with pytest.raises(RejectedImageError, match="shape"):
        from_array(rgb.transpose(2, 0, 1), long_side=50)


def claiming(width, height, **options):
    data = saved(np.dstack([picture()] * 3), "JPEG", **options)
    return data.replace(struct.pack(">BHH", 8, 96, 128), struct.pack(">BHH", 8, height, width), 1)


@pytest.mark.parametrize(
    "data",
    [
        raw_png(30_000, 30_000, 8, 0, []),
        raw_png(9_000, 9_000, 8, 0, []),
        claiming(30_000, 30_000),
        claiming(16_320, 12_240, progressive=True, subsampling=0),
    ],
    ids=["png", "png just over", "jpeg", "progressive"],
)
def test_too_many_pixels_are_refused_from_the_header(data):
    with pytest.raises(RejectedImageError, match="too many pixels"):
        decode(data, long_side=300)


def test_a_200_megapixel_jpeg_works():
    data = saved(Image.new("L", (16_320, 12_240), 77), "JPEG")
    assert np.array_equal(decode(data, long_side=400), np.full((300, 400), 77))


def test_heic_is_turned_once():
    heif = pytest.importorskip("pillow_heif")
    exif = Image.Exif()
    exif[0x0112] = 6
    stream = io.BytesIO()
    stored = Image.fromarray(np.rot90(picture())).convert("RGB")
    heif.from_bytes("RGB", stored.size, stored.tobytes()).save(
        stream, quality=95, exif=exif.tobytes()
    )
    assert np.abs(decode(stream.getvalue(), long_side=300).astype(int) - picture()).mean() < 2


def test_heic_without_the_extra_names_it(monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(RejectedImageError, match=r"cgc-spark\[heic\]"):
        decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", long_side=300)
