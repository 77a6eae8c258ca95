"""What a file's name says about it. Listing opens no image, so names are all that it has."""

import re
from typing import Literal

Kind = Literal["folder", "image", "tar", "zip", "parquet", "list"]

WORKSPACE_MARKER = "cgc-workspace.json"
PATH_LISTS = frozenset({"txt", "lst", "list"})
# Known companions of images. Any other name is tried as an image, so none is skipped unseen.
SIDECARS = PATH_LISTS | {
    *("json", "jsonl", "xml", "xmp", "aae", "pp3", "dop", "thm", "yaml", "yml", "toml", "ini"),
    *("csv", "tsv", "xls", "xlsx", "cls", "npy", "npz", "mat", "idx", "db", "log", "lnk"),
    *("md", "rst", "html", "htm", "pdf", "doc", "docx", "py", "ipynb", "sh", "crc", "md5"),
    *("sha256", "mov", "mp4", "avi", "wav", "mp3", "part", "crdownload"),
}
_LITTER_FILES = {
    *(".ds_store", ".directory", ".localized", ".nomedia", "icon\r", "_success"),
    *(".gitignore", ".gitattributes", ".gitkeep", "readme", "license", "licence"),
}
_LITTER_FOLDER = re.compile(
    r"(?:^|/)(?:__MACOSX|@eaDir|\$RECYCLE\.BIN|\.(?:git|svn|cache|ipynb_checkpoints|thumbnails"
    r"|AppleDouble|Spotlight-V100|fseventsd|Trash(?:es|-\d+)?))/"
)
IMAGE_ENDING = r"\.(?i:jpe?g|jpe|jfif|png|gif|bmp|tiff?|webp|avif|hei[cf]|p[bgpn]m|jp2)"
_IMAGE_NAME = re.compile(IMAGE_ENDING + "$")
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")


def extension(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return ending.lower() if dot and "/" not in ending else ""


def looks_like_image(name: str) -> bool:
    return _IMAGE_NAME.search(name) is not None


def without_image_ending(name: str) -> str:
    return _IMAGE_NAME.sub("", name)


def without_archive_ending(name: str) -> str:
    ending = next((end for end in (*_TARS, ".zip") if name.lower().endswith(end)), "")
    return name[: len(name) - len(ending)]


def container_kind(name: str) -> Kind | None:
    lower = name.lower()
    if lower.endswith(_TARS):
        return "tar"
    if lower.endswith(".zip"):
        return "zip"
    return "parquet" if lower.endswith((".parquet", ".pq")) else None


def is_ignored(name: str) -> bool:
    """Whether a relative path is operating-system litter or a sidecar."""
    base = name.rpartition("/")[2].lower()
    return (
        extension(base) in SIDECARS
        or base in _LITTER_FILES
        or base.startswith("._")
        or _LITTER_FOLDER.search(name) is not None
    )


def printable(name: str) -> str:
    r"""The name with each byte that is not UTF-8 spelled as \xNN."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
