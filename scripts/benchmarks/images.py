"""The collections that benchmarks run on, made from the user's images."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cgc_spark.vision.decode import decode


@dataclass
class Bench:
    data: Path
    scratch: Path
    images: int
    rounds: int

    @cached_property
    def paths(self):
        paths = sorted(self.data.glob("*/*.jpg"))
        return [paths[place] for place in np.random.default_rng(0).permutation(len(paths))]

    def greys(self, count):
        return [decode(path.read_bytes(), long_side=640) for path in self.paths[:count]]

    def distinct(self, count):
        """Past the originals, each image is one of them cropped by a few pixels or mirrored."""

        def write(number, target):
            variant, place = divmod(number, len(self.paths))
            target = target / self.paths[place].parent.name / f"{number}.jpg"
            target.parent.mkdir(exist_ok=True)
            with Image.open(self.paths[place]) as image:
                left, top = variant // 2 % 3, variant // 6
                image = image.crop((left, top, image.width, image.height))
                (ImageOps.mirror(image) if variant % 2 else image).save(target, quality=90)

        return self._folder("distinct", count, write)

    def twelve_megapixels(self, count):
        """Colour mosaics of enlarged images with sensor-like noise: about 3 MB each."""

        def write(number, target):
            if number >= 20:
                return shutil.copy(target / f"{number % 20}.jpg", target / f"{number}.jpg")
            random, mosaic = np.random.default_rng(number), Image.new("L", (4000, 3000))
            for cell, path in enumerate(random.choice(self.paths, 12)):
                mosaic.paste(
                    Image.open(path).resize((1000, 1000)), (cell % 4 * 1000, cell // 4 * 1000)
                )
            tinted = np.asarray(mosaic)[..., None] * random.uniform(0.7, 0.95, 3).astype("f4")
            pixels = tinted.astype(np.uint8) + random.integers(0, 12, tinted.shape, np.uint8)
            return Image.fromarray(pixels).save(target / f"{number}.jpg", quality=90)

        return self._folder("photos", count, write)

    def tiny(self, count):
        """24 x 24 pixels, a thousand to a folder."""
        return self._folder("tiny", count, write_tiny)

    def fresh(self, name):
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    def _folder(self, kind, count, write):
        folder = self.scratch / f"{kind}-{count}"
        if not folder.exists():
            (unfinished := self.fresh("unfinished")).mkdir()
            for number in range(count):
                write(number, unfinished)
            unfinished.rename(folder)
        return folder


def write_tiny(number, target):
    folder = target / str(number // 1000)
    if number % 1000 == 0:
        folder.mkdir()
    (folder / f"{number}.pgm").write_bytes(
        b"P5 24 24 255\n" + np.random.default_rng(number).bytes(576)
    )
