"""What a workspace holds and what it needs, from its manifest and run records alone."""

from typing import Any

from cgc_spark.workspace.manifest import STATUSES
from cgc_spark.workspace.workspace import Location, Workspace

# A refit is due when new images sit this much further from their words than the first ones did.
DRIFT_LIMIT = 0.10
_DRIFT_IMAGES, _DRIFT_RUNS = 50, 30


def status(workspace: Location) -> dict[str, Any]:
    """It needs no Java, and takes no lock."""
    opened = Workspace(workspace)
    manifest, runs = opened.manifest(), opened.records("runs", last=_DRIFT_RUNS)
    summary = {
        "workspace": opened.root,
        "format": manifest.format,
        "version": manifest.version,
        "unfinished": manifest.draft_command or None,
        "last_run": runs[-1] if runs else None,
    }
    if (snapshot := manifest.published) is None:
        return summary
    model, counts = snapshot.model, snapshot.counts()
    drift = _drift(runs, model.features_fingerprint)
    return summary | {
        "source": snapshot.inputs.source,
        "labels": snapshot.inputs.labels,
        "images": {name: counts[name] for name in STATUSES},
        "bytes": sum(file.bytes for part in snapshot.parts for file in part.files.values()),
        "model": model.features_fingerprint,
        **{
            role: artefact.facts if (artefact := getattr(model, role)) else None
            for role in ("codebook", "graph", "classifier")
        },
        "drift": drift,
        "refit_due": drift is not None and drift > DRIFT_LIMIT,
        "retrain_due": model.classifier is not None
        and model.classifier.made_from != snapshot.training_fingerprint,
        "recipe": model.recipe.flat(),
    }


def _drift(runs: list[dict[str, Any]], model: str) -> float | None:
    """Over the latest runs that together encoded enough images to tell."""
    total = images = 0
    for run in reversed(runs):
        if run.get("model") == model and run.get("drift") is not None:
            if run["fitted"]:
                break
            images += run["images"]["encoded"]
            total += run["images"]["encoded"] * run["drift"]
            if images >= _DRIFT_IMAGES:
                return total / images
    return None
