"""Move a snapshot forward stage by stage, skipping what its fingerprints show is already done."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from cgc_spark import fitted, progress
from cgc_spark.coding.encoder import uses_graph
from cgc_spark.model import Model, feature_space
from cgc_spark.sources.source import Source
from cgc_spark.stages.changes import FOLDERS
from cgc_spark.stages.classifier import fit_classifier
from cgc_spark.stages.codebook import fit_codebook
from cgc_spark.stages.encoding import complete_parts
from cgc_spark.stages.graph import fit_graph
from cgc_spark.stages.labelled import TrainingSet
from cgc_spark.stages.part_encoder import Job
from cgc_spark.stages.sampling import draw_sample
from cgc_spark.workspace.manifest import Artefact, Inputs, ModelRecord, Part, Snapshot, fingerprint
from cgc_spark.workspace.storage import Storage


def source_of(inputs: Inputs) -> Source | None:
    label_column = inputs.label_column if inputs.labels == FOLDERS else None
    return Source(inputs.source, inputs.id_column, label_column) if inputs.source else None


@dataclass
class Build:
    spark: SparkSession
    storage: Storage
    folder: str
    snapshot: Snapshot
    # Called after each stage and each chunk, with a state that can be taken up again.
    checkpoint: Callable[[Snapshot], None] = lambda _: None
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def model(self) -> ModelRecord:
        return self.snapshot.model

    def set_model(self, **changes: Any) -> None:
        self.snapshot = self.snapshot.but(model=self.model.but(**changes))

    def job(self, transforms: dict[str, Any] | None = None) -> Job:
        model, source = Model.load(self.storage, self.model), source_of(self.snapshot.inputs)
        fingerprints = self.model.fingerprints()
        return Job(self.storage, self.folder, source, model, fingerprints, transforms or {})

    def complete(
        self, tables: Collection[str], title: str, transforms: dict[str, Any] | None = None
    ) -> None:
        def advance(parts: tuple[Part, ...]) -> None:
            self.snapshot = self.snapshot.but(parts=parts)
            self.checkpoint(self.snapshot)

        context, job, parts = self.spark.sparkContext, self.job(transforms), self.snapshot.parts
        self.tally += complete_parts(context, job, parts, tables, title=title, advance=advance)

    def fit_encoder(self) -> None:
        recipe = self.model.recipe
        kept = ["descriptors"] if recipe.stores_descriptors else []
        wanted = fingerprint(self.model.descriptors_fingerprint, recipe.codebook, recipe.seed)
        if not _is_made_from(self.model.codebook, wanted):
            self.set_model(codebook=None, graph=None, classifier=None)
            if kept:
                self.complete(kept, "descriptors")
            with progress.stage("sample"):
                sample = draw_sample(self.spark.sparkContext, self.job(), self.snapshot.parts)
            with progress.stage("codebook"):
                codebook, facts = fit_codebook(self.spark, sample, recipe.codebook, recipe.seed)
                self._adopt("codebook", codebook, wanted, words=codebook.size, **facts)
        wanted = fingerprint(self.model.words_fingerprint, recipe.graph)
        if not uses_graph(recipe.encoding):
            self.set_model(graph=None)
        elif not _is_made_from(self.model.graph, wanted):
            self.set_model(graph=None, classifier=None)
            self.complete([*kept, "words"], "words")
            with progress.stage("graph"):
                graph = fit_graph(
                    self.spark.sparkContext, self.storage, self.snapshot.parts, recipe
                )
                facts = {
                    name: getattr(graph, name) for name in ("mean_degree", "average_path_length")
                }
                self._adopt("graph", graph, wanted, **facts)

    def encode(self, transforms: dict[str, Any] | None = None) -> None:
        """Bring every table of the model up to date, and let go of the others."""
        self.complete(self.model.tables, "features", transforms)
        self._tidy()

    def train(self) -> None:
        """Train on the labels as they are now, and predict every image."""
        wanted, recipe = self.snapshot.training_fingerprint, self.model.recipe
        if not _is_made_from(self.model.classifier, wanted):
            with progress.stage("classifier"):
                dimension = feature_space(self.storage, self.model).dimension
                images = TrainingSet.of(self.spark.sparkContext, self.storage, self.snapshot.parts)
                classifier = fit_classifier(self.spark, images, recipe, dimension)
                skipped = sorted(set(self.snapshot.concepts) - set(classifier.classes))
                if skipped:
                    names = ", ".join(skipped)
                    progress.log.warning("Skipped, with no positive or no negative: %s", names)
                facts = {
                    "classes": len(classifier.classes),
                    "images": len(images),
                    "skipped": skipped,
                }
                self._adopt("classifier", classifier, wanted, **facts)
        self.complete(self.model.tables, "predictions")

    def _adopt(self, role: str, piece: Any, made_from: str, **facts: Any) -> None:
        self.set_model(**{role: fitted.store(self.storage, self.folder, piece, made_from, **facts)})
        self.checkpoint(self.snapshot)

    def _tidy(self) -> None:
        kept = {"images", "originals", *self.model.tables}
        parts = tuple(
            part.but(files={table: file for table, file in part.files.items() if table in kept})
            for part in self.snapshot.parts
        )
        spaces = {space for part in parts for space in part.origins}
        origins = {space: self.snapshot.origins[space] for space in sorted(spaces)}
        self.snapshot = self.snapshot.but(parts=parts, origins=origins)
        if self.snapshot.fit_error is None and (counts := self.snapshot.counts())["error_sum"]:
            self.snapshot = self.snapshot.but(fit_error=counts["error_sum"] / counts["ok"])


def _is_made_from(artefact: Artefact | None, wanted: str) -> bool:
    return artefact is not None and artefact.made_from == wanted
