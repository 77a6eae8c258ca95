import csv
import html
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cgc_spark
from cgc_spark import fitted
from cgc_spark.errors import InputError
from cgc_spark.learning.classifiers import LinearClassifier
from cgc_spark.recipe.recipe import Recipe
from cgc_spark.report import sample
from cgc_spark.workspace.ledger import image_row, write_images
from cgc_spark.workspace.manifest import Inputs, ModelRecord, Snapshot
from cgc_spark.workspace.tables import new_file
from cgc_spark.workspace.workspace import DATA, Workspace
from tests.collection import CLASSES, TINY, picture, write_collection

NAMES = {"across": "<script>", "down": '"><img src=x onerror=document.body.remove()>', "spots": "s"}


def page_of(workspace, tmp_path):
    output = tmp_path / "report.html"
    assert cgc_spark.write_report(workspace, output)["bytes"] == output.stat().st_size
    return output.read_text(encoding="utf-8")


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def words_in(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def matrix_in(markup):
    rows = re.findall(r'<th scope="row">(.*)', markup)
    return [[int(cell or 0) for cell in re.findall(r"<td[^>]*>(\d*)", row)] for row in rows]


def write_labels(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture(scope="module")
def held(spark, tmp_path_factory):
    """(workspace, first summary): a test split, one wrong label, rejects, and a second run."""
    root = tmp_path_factory.mktemp("held")
    photos, workspace = write_collection(root / "photos"), root / "workspace"
    (photos / "<b>broken.png").write_text("not an image")
    Image.new("L", (64, 64), 90).save(photos / "flat.png")
    shutil.copy(photos / "down/0.png", photos / "down/7.png")
    rows = [
        (f"{kind}/{n}.png", NAMES["across" if (kind, n) == ("spots", 6) else kind], side)
        for kind in CLASSES
        for n, side in enumerate(["train"] * 5 + ["test"] * 3)
    ]
    labels = write_labels(root / "labels.csv", [("id", "label", "split"), *rows])
    summary = cgc_spark.run(photos, workspace, labels=labels, settings=TINY, spark=spark)
    picture("spots", 99).rotate(30).save(photos / "new.png")
    (photos / "down/1.png").unlink()
    cgc_spark.run(photos, workspace, spark=spark)
    return workspace, summary


def test_held_out_figures_are_those_of_the_run(held, tmp_path):
    workspace, summary = held
    page = page_of(workspace, tmp_path)
    quality = section(page, "quality")
    assert "all 8 test images" in words_in(quality)  # The ninth copies a training image.
    assert "87.5% held-out accuracy" in words_in(quality)
    assert f"{summary['held_out']['mean_ap']:.1%} held-out mean AP" in words_in(quality)
    assert matrix_in(quality) == summary["held_out"]["confusion"]["counts"]
    mistakes = section(page, "mistakes")
    assert mistakes.count("data:image/jpeg") == 1
    assert "<script> taken for s spots/6.png" in words_in(mistakes)


def test_rejects_words_graph_time_and_drift(held, tmp_path):
    workspace, summary = held
    page = page_of(workspace, tmp_path)
    unused = words_in(section(page, "unused"))
    assert re.search("1 rejected not a JPEG.*<b>broken.png", unused)
    assert "1 missing no longer in the source down/1.png" in unused
    assert section(page, "words").count('class="strip"') == 16
    edges = cgc_spark.open_table("graph", workspace).to_table().to_pylist()
    hubs = re.findall('<div class="hub">(.*?)</div>', page, re.DOTALL)
    assert hubs
    for markup in hubs:
        hub, *shown = map(int, re.findall(r"#(\d+)", markup))
        own = sorted((-e["weight"], e["dst"]) for e in edges if e["src"] == hub != e["dst"])
        assert shown == [word for _, word in own[:6]]
    assert "<circle" in section(page, "graph")
    assert f"codebook {summary['seconds']['codebook']:.1f} s" in words_in(section(page, "time"))
    drift = Workspace(workspace).records("runs", last=1)[0]["drift"]
    assert section(page, "drift").count(f"{drift:+.1%}") == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_names_as_text_and_every_picture(held, tmp_path):
    page = page_of(held[0], tmp_path)
    assert not re.search(r'(src|href)="(?!data:)|url\(|<script', page)
    # The page's policy would hide markup that got through, so the probe takes its place.
    probe = """<script id="probe">onload = () => document.title = JSON.stringify([
        document.scripts.length, document.images.length,
        [...document.images].filter(image => !image.naturalWidth).length,
        document.querySelectorAll(".matrix th[scope=row]")[1].textContent.trim(),
        document.documentElement.scrollWidth <= innerWidth])</script>"""
    probed = tmp_path / "probed.html"
    probed.write_text(re.sub("<meta http-equiv[^>]*>", probe, page), encoding="utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --window-size=600,800 --dump-dom"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = subprocess.run([*command, probed.as_uri()], capture_output=True, text=True).stdout
    found = html.unescape(re.search("<title>(.*?)</title>", dom)[1])
    assert found == f'[1,{page.count("<img ")},0,"<script>",true]'


def test_the_command_needs_no_spark_and_names_the_training_set(fitted_run, tmp_path):
    script = "import sys; sys.modules['pyspark'] = None; from cgc_spark.cli import main; main()"
    command = [sys.executable, "-c", script, "report", "-w", fitted_run[1]]
    subprocess.run(command, cwd=tmp_path, check=True)
    quality = words_in(section((tmp_path / "report.html").read_text(encoding="utf-8"), "quality"))
    assert "100.0% training-set accuracy" in quality
    assert "held-out" not in quality


def test_changed_or_vanished_images_are_not_pictured(own_run, tmp_path):
    photos, workspace = own_run
    for path in photos.glob("*/*.png"):
        picture("spots", 50).save(path)
    changed = page_of(workspace, tmp_path)
    shutil.rmtree(photos)
    for page in (changed, page_of(workspace, tmp_path)):
        assert "not pictured: 24 of" in page
        assert 'class="strip"' not in page
        assert "<image" not in page
        assert page.count('class="glyph"') == 16
        assert "100.0% training-set accuracy" in words_in(page)


def test_multi_label_on_keypoints(spark, photos, tmp_path):
    rows = [
        (f"{kind}/{n}.png", int(kind != "spots"), int(kind != "down"), int(n == 0))
        for kind in CLASSES
        for n in range(8)
    ]
    labels = write_labels(tmp_path / "labels.csv", [("id", "striped", "level", "first"), *rows])
    settings = TINY | {"descriptors.kind": "sift", "codebook.size": 4}
    cgc_spark.run(photos, tmp_path / "w", labels=labels, settings=settings, spark=spark)
    page = page_of(tmp_path / "w", tmp_path)
    assert "Confusion" not in page
    assert set(re.findall('class="name" title="(.*?)"', section(page, "quality"))) == {
        "striped",
        "level",
        "first",
    }
    assert "<circle" in section(page, "graph")


def test_evaluations_alone_and_then_fisher_vectors_without_labels(spark, photos, tmp_path):
    workspace = tmp_path / "w"
    options = {"recipe": "accurate", "settings": TINY | {"codebook.pca": 8}, "spark": spark}
    result = cgc_spark.evaluate(photos, workspace, splits=1, train_per_class=4, **options)
    page = page_of(workspace, tmp_path)
    assert "no published model" in page
    assert matrix_in(page) == result["splits"][0]["confusion"]["counts"]
    cgc_spark.run(photos, workspace, **options)
    page = page_of(workspace, tmp_path)
    assert "There is no classifier" in page
    assert "builds none" in section(page, "graph")
    assert 'class="strip"' in page
    assert 'class="glyph"' not in page


def test_imported_features_and_refusals(tmp_path):
    np.save(tmp_path / "features.npy", np.eye(5))
    cgc_spark.import_features(tmp_path / "features.npy", tmp_path / "w")
    assert "5 images with features" in words_in(page_of(tmp_path / "w", tmp_path))
    with pytest.raises(InputError, match="is a folder"):
        cgc_spark.write_report(tmp_path / "w", tmp_path)
    with pytest.raises(InputError, match="no results yet"):
        page_of(Workspace(tmp_path / "new", create=True).root, tmp_path)


def write_large(folder, parts, images, classes):
    """A workspace of random scores, in which every tenth image has its own reason to fail."""
    workspace, random = Workspace(folder, create=True), np.random.default_rng(0)
    storage, names = workspace.storage, [f"{n:05} {'long ' * 30}" for n in range(classes)]
    written = []
    for part in range(parts):
        rows = []
        with new_file(storage, DATA, "predictions", "") as writer:
            for n in range(images):
                image = f"{part}/{n}"
                row = image_row(id=image, digest=image, size=1, pending=False, split="test")
                if n % 10:
                    scores = list(zip(names, random.random(classes).tolist(), strict=True))
                    writer.add({"id": image, "label": "", "labels": [], "scores": scores})
                    row |= {"status": "ok", "usable": True, "labels": [random.choice(names)]}
                rows.append(row if n % 10 else row | {"status": "rejected", "reason": image * 500})
        made = write_images(storage, DATA, rows, old=None)
        written.append(made.but(files=made.files | {"predictions": writer.file}))
    classifier = LinearClassifier(tuple(names), False, np.zeros((classes, 1)), np.zeros(classes))
    artefact = fitted.store(storage, DATA, classifier, "", classes=classes, images=0, skipped=[])
    model = ModelRecord(recipe=Recipe(), classifier=artefact)
    with workspace.writing("run") as writer:
        inputs = Inputs(source=str(folder / "gone"))
        writer.publish(Snapshot(inputs=inputs, model=model, parts=tuple(written)))
    return workspace


def test_size_and_reading_are_bounded(tmp_path, monkeypatch):
    workspace = write_large(tmp_path / "w", parts=30, images=40, classes=200)
    monkeypatch.setattr(sample, "MAX_PARTS", 8)
    monkeypatch.setattr(sample, "MAX_SCORES", 200 * 160)
    for part in sorted(workspace.published().parts, key=lambda part: part.name)[8:]:
        for file in part.files.values():
            workspace.storage.delete(file.path)
    page = page_of(workspace.root, tmp_path)
    assert "a sample of 160 test images" in words_in(page)
    assert "cover 20 of 120 images" in words_in(page)
    assert np.shape(matrix_in(page)) == (24, 25)
    assert len(page) < 60_000

    whole = {"accuracy": 0.25, "mean_class_accuracy": 0.2, "mean_ap": 0.5, "random_ap": 0.1}
    whole |= {"ap": {}, "skipped": [], "confusion": None, "train": 0, "test": 1080}
    run = {"command": "run", "started": "2020-01-02T03:04", "seconds": {"total": 1}, "drift": None}
    run |= {"images": dict.fromkeys(("encoded", "reused", "rejected", "missing"), 0)}
    model = workspace.published().model.features_fingerprint
    workspace.add_record("runs", run | {"held_out": whole, "model": model})
    quality = words_in(section(page_of(workspace.root, tmp_path), "quality"))
    assert "all 1,080 test images by the run of 2020-01-02 03:04" in quality
    assert "50.0% held-out mean AP" in quality
