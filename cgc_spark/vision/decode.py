"""Bytes of an image file to upright grey pixels, as a viewer would show them on a white page."""

import io
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, UnidentifiedImageError

from cgc_spark.errors import RejectedImageError

# Each limit keeps its decoder under 1 GB. JPEG is shrunk while it is decoded, so it may be larger.
MAX_MEGAPIXELS = {"JPEG": 256, "WEBP": 40, "JPEG2000": 40, "AVIF": 52, "HEIF": 52}
MAX_MEGAPIXELS_OTHERWISE = 80
MAX_PROGRESSIVE_BYTES = 620_000_000

# A closed list, because Pillow hands some other formats to external programs.
_FORMATS = ("PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "AVIF", "JPEG2000")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_REVERSED = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}
_LUMA = np.array([0.299, 0.587, 0.114])
_MAX_REREAD_PIXELS = 50_000_000
_BAND_PIXELS = 1 << 21


def decode(data: bytes, *, long_side: int) -> np.ndarray:
    """The first frame as (height, width) uint8, shrunk to `long_side` and never enlarged."""
    if not data:
        raise RejectedImageError("the file is empty")
    try:
        image = _open(data)
        _check_pixels(image, MAX_MEGAPIXELS.get(image.format or "", MAX_MEGAPIXELS_OTHERWISE))
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            grey = _decode_jpeg(image, long_side)
        else:
            grey = _grey(_load(image, data))
            grey = _shrink(grey, _fit(grey.size, long_side))
        turn = _turn_upright(image)
    except RejectedImageError:
        raise
    except UnidentifiedImageError:
        raise RejectedImageError(
            "not a JPEG, PNG, WebP, TIFF, GIF, BMP, PNM, AVIF, JPEG 2000 or HEIC image, "
            "or its header is damaged"
        ) from None
    except Image.DecompressionBombError as error:
        raise RejectedImageError(
            f"too many pixels: the limit is {MAX_MEGAPIXELS_OTHERWISE} megapixels; "
            "shrink it or save it as JPEG"
        ) from error
    except Exception as error:  # decoders report damage with many exception types
        raise RejectedImageError(f"damaged image: {error or type(error).__name__}") from error
    return np.array(grey if turn is None else grey.transpose(turn))


def from_array(pixels: np.ndarray, *, long_side: int) -> np.ndarray:
    """As `decode`, for a (height, width) array or one with 1 to 4 channels last, in RGBA order."""
    pixels = np.asarray(pixels)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if (
        pixels.ndim != 3
        or pixels.shape[2] > 4
        or not pixels.size
        or pixels.dtype.kind not in "buif"
    ):
        raise RejectedImageError(
            f"an array of shape {pixels.shape} and type {pixels.dtype} is not an image: "
            "give numbers as (height, width) or (height, width, channels)"
        )
    if pixels.dtype != np.uint8:
        colours = 3 if pixels.shape[2] >= 3 else 1
        parts = [pixels[..., :colours], pixels[..., colours:]]  # alpha has a range of its own
        pixels = np.dstack([_to_bytes(part, *_value_range(part)) for part in parts if part.size])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.array(_shrink(_grey(image), _fit(image.size, long_side)))


def _open(data: bytes) -> ImageFile.ImageFile:
    stream = io.BytesIO(data)
    if data.startswith(b"\xff\xd8\xff"):
        # Image.open would apply Pillow's process-wide pixel limit, which phone photos exceed.
        return JpegImagePlugin.JpegImageFile(stream)
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[16:40]:
        if find_spec("pillow_heif") is None:
            raise RejectedImageError("HEIC needs the heic extra, cgc-spark[heic] (pillow-heif)")
        from pillow_heif import HeifImageFile

        return HeifImageFile(stream)
    return Image.open(stream, formats=_FORMATS)


def _check_pixels(image: Image.Image, megapixels: int) -> None:
    if image.width * image.height > megapixels * 1_000_000:
        raise RejectedImageError(
            f"too many pixels: {image.width} x {image.height} is over the limit of "
            f"{megapixels} megapixels for {image.format}; shrink it"
        )


def _decode_jpeg(image: JpegImagePlugin.JpegImageFile, long_side: int) -> Image.Image:
    if image.info.get("progressive"):
        # All its 16-bit coefficients are held at once, whatever the size asked for.
        blocks = [across * down for _, across, down, _ in image.layer]
        if 2 * image.width * image.height * sum(blocks) / max(blocks) > MAX_PROGRESSIVE_BYTES:
            raise RejectedImageError(
                f"too many pixels: {image.width} x {image.height} is over the limit for "
                "progressive JPEG; shrink it or save it as baseline JPEG"
            )
    size = _fit(image.size, long_side)
    draft = image.draft("L", size)
    if image.mode != "L":
        _check_pixels(image, MAX_MEGAPIXELS_OTHERWISE)
    return _shrink(_grey(image), size, draft[1] if draft else None)


def _load(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves little of 12-bit data."""
    other_byte = [_other_byte(tile.args) for tile in image.tile]
    image.load()
    if not other_byte or None in other_byte or image.width * image.height > _MAX_REREAD_PIXELS:
        return image
    if max(value % 256 for value, count in enumerate(image.histogram()) if count) >= 64:
        return image
    low = _open(data)
    low.tile = [tile._replace(args=args) for tile, args in zip(low.tile, other_byte, strict=True)]
    deep = Image.new("I;16", image.size)
    for box in _bands(image):
        rgb = np.asarray(image.crop(box), np.uint16) << 8 | np.asarray(low.crop(box))
        deep.paste(Image.fromarray(np.rint(rgb @ _LUMA).astype(np.uint16)), box)
    return deep


def _other_byte(args: Any) -> Any:
    """A decoder's arguments with the byte order reversed, or None unless it is 16-bit RGB."""
    if isinstance(args, tuple) and args and str(args[0]) in _REVERSED:
        return (_REVERSED[args[0]], *args[1:])
    return _REVERSED.get(args) if isinstance(args, str) else None


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    """What is left to do after loading: the TIFF and HEIC decoders turn the pixels themselves."""
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo with damaged metadata as it is stored
        return None


def _fit(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    scale = min(1.0, long_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _shrink(
    grey: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    if grey.size == size:
        return grey
    return grey.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)


def _grey(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)
    if image.mode == "LAB":
        return image.getchannel("L")
    if not image.has_transparency_data:
        return image if image.mode == "L" else image.convert("L")
    page = Image.new("L", image.size, 255)
    for box in _bands(image):
        band = image.crop(box).convert("RGBA")
        page.paste(band.convert("L"), box, band)
    return page


def _deep_grey(image: Image.Image) -> Image.Image:
    bands = _bands(image)
    low, high = _value_range(np.concatenate([_extremes(np.asarray(image.crop(b))) for b in bands]))
    page = Image.new("L", image.size)
    for box in bands:
        page.paste(Image.fromarray(_to_bytes(np.asarray(image.crop(box)), low, high)), box)
    return page


def _bands(image: Image.Image) -> list[tuple[int, int, int, int]]:
    """Strips of rows, so that a conversion never holds a second full-size copy."""
    width, height = image.size
    rows = max(1, _BAND_PIXELS // width)
    return [(0, top, width, min(top + rows, height)) for top in range(0, height, rows)]


def _extremes(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.array([finite.min(), finite.max()]) if finite.size else finite


def _value_range(values: np.ndarray) -> tuple[float, float]:
    """The values that stand for black and white. Files do not say how many bits are in use."""
    extremes = _extremes(values)
    low, high = map(float, extremes) if extremes.size else (0.0, 0.0)
    if low >= 0:
        if high <= 1:
            return 0, 1
        for white in (255, 1023, 4095, 16383, 65535):
            if white / 4 < high <= white:
                return 0, white
    return low, high if high > low else low + 1


def _to_bytes(values: np.ndarray, black: float, white: float) -> np.ndarray:
    scaled = np.nan_to_num((values.astype(np.float64) - black) * (255 / (white - black)))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)
