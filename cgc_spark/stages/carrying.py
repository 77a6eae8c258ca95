"""Keep the original features of images that cannot be read, and convert from those."""

from collections.abc import Iterator
from contextlib import ExitStack

from cgc_spark.stages.encoded import Encoded
from cgc_spark.stages.part_encoder import Job
from cgc_spark.workspace.manifest import Part
from cgc_spark.workspace.tables import Row, RowFinder, TableWriter, new_file


class Carrier:
    def __init__(self, job: Job, part: Part, files: ExitStack) -> None:
        self._job, self._files = job, files
        self._originals = RowFinder(job.storage, part.files.get("originals"))
        outdated = None if job.current(part, "features") else part.files.get("features")
        self._outdated = RowFinder(job.storage, outdated)
        self._outdated_space = outdated.fingerprint if outdated else None
        self.writer: TableWriter | None = None
        self.spaces: set[str] = set()
        self.unconverted: tuple[str, ...] = ()

    def carry(self, images: Iterator[tuple[Row, Encoded]]) -> Iterator[tuple[Row, Encoded]]:
        for row, image in images:
            if row["usable"] and row["status"] != "ok":
                original = self._originals.get(row["id"])
                if original is None and row["id"] in self._outdated:
                    original = self._outdated[row["id"]] | {"space": self._outdated_space}
                if original:
                    self._keep(original)
                    if image.features is None:
                        self._convert(original, image)
                row["usable"] = original is not None or image.features is not None
            yield row, image

    def _keep(self, original: Row) -> None:
        if self.writer is None:
            opened = new_file(self._job.storage, self._job.folder, "originals", "")
            self.writer = self._files.enter_context(opened)
        self.writer.add(original)
        self.spaces.add(original["space"])

    def _convert(self, original: Row, image: Encoded) -> None:
        space = original["space"]
        if space == self._job.fingerprints["features"]:
            image.features = original["features"]
        elif transform := self._job.transforms.get(space):
            image.features, image.converted = transform.apply(original["features"][None])[0], True
        elif space not in self.unconverted:
            self.unconverted += (space,)
