"""Labels and splits that a collection spells out in its folder names."""

from cgc_spark.sources import names
from cgc_spark.sources.label_cells import SPLITS, tidy
from cgc_spark.sources.source import Source


def folder_label(source: Source, entry_id: str, container: str) -> str | None:
    """The class folder of an image, or None if it lies in none.

    It is the folder just below train/, val/ or test/ where there is one. Otherwise it is the top
    folder of a tree, but the nearest folder in an archive or a list of paths, whose upper folders
    are wrapping. An archive of loose images in a tree is a class, named without its ending.
    """
    outer, inner = _folders(source, entry_id, container)
    folders = outer + inner
    is_archive = names.container_kind(container) in ("tar", "zip")
    archive = [names.without_archive_ending(container.rpartition("/")[2])]
    loose = archive if is_archive and source.kind == "folder" else []
    at = _split_folder(source, folders)
    if at is None:
        candidates = inner[-1:] or outer[:1] or loose
    else:
        # Alone, 'train' may be the vehicle; 'test' alone holds unlabelled images.
        vehicle = [folders[at]] if folders[at].lower() == "train" else []
        candidates = folders[at + 1 :][:1] or folders[:at][-1:] or loose or vehicle
    return tidy(candidates[0]) if candidates else None


def folder_split(source: Source, entry_id: str, container: str) -> str | None:
    """'train' or 'test' (which takes in val/). It is a split only if both sides have images."""
    outer, inner = _folders(source, entry_id, container)
    at = _split_folder(source, outer + inner)
    if at is not None:
        return SPLITS[(outer + inner)[at].lower()]
    # Shards are named like train.zip and test-00000-of-00002.parquet.
    return SPLITS.get(container.rpartition("/")[2].lower().replace(".", "-").partition("-")[0])


def _folders(source: Source, entry_id: str, container: str) -> tuple[list[str], list[str]]:
    """The folders of the source's own tree, and those inside an archive or in a listed path."""
    if container:
        is_member = names.container_kind(container) != "parquet"
        inner = _parents(entry_id[len(container) :]) if is_member else []
        outer = _parents(container)
        return (outer[-1:] if source.kind == "list" else outer), inner
    if source.kind == "list":
        return [], _parents(entry_id.strip().replace("\\", "/"))
    return _parents(entry_id), []


def _parents(path: str) -> list[str]:
    return [part for part in path.split("/")[:-1] if part not in ("", ".", "..")]


def _split_folder(source: Source, folders: list[str]) -> int | None:
    # A listed path may pass through anything on its way, such as /home/dev/.
    first = max(0, len(folders) - 2) if source.kind == "list" else 0
    return next((at for at in range(first, len(folders)) if folders[at].lower() in SPLITS), None)
