"""Every command on a small and a large collection, and how cost grows. There is no peer here."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from benchmarks.images import write_tiny
from benchmarks.kernels import each
from benchmarks.timing import cgc, cost_of, race

import cgc_spark

LLOYD = "--set=codebook.engine=lloyd"


def breadth(bench):
    yield f"--help: {cost_of(Path(sys.executable).with_name('cgc'), '--help').seconds:.2f} s"
    for count in (20, bench.images):
        images, scratch = bench.distinct(count), bench.fresh("breadth")
        scratch.mkdir()
        # A fixed budget of labels, as is usual: the rest of the collection is what gets labelled.
        names = sorted(images.glob("*/*"), key=lambda path: int(path.stem))[:3000]
        rows = [f"{path.relative_to(images)},{path.parent.name}" for path in names]
        (scratch / "labels.csv").write_text("\n".join(["id,label", *rows]))
        half = len(rows) // 2
        for title, arguments in {
            "run": f"run {images} -w w --labels labels.csv",
            "run, nothing new": f"run {images} -w w",
            "status": "status -w w",
            "report": "report -w w",
            "export features": "export features -w w -o features.parquet",
            "export codebook": "export codebook -w w -o codebook.parquet",
            "import": "import --features features.parquet --codebook codebook.parquet "
            "-c default -w old",
            "predict": f"predict {images} -w w -o out.parquet",
            "evaluate, one split": f"evaluate {images} -w w --labels labels.csv "
            f"--splits 1 --train-size {half}",
            "refit": "refit -w w --set seed=1",
            "vacuum": "vacuum -w w",
            "transform fit": f"transform fit --from old --to w --auxiliary {images} "
            "--auxiliary-from old -o t",
            "transform apply": "transform apply old --transform t -o out.parquet",
            "predict --transform": "predict old -w w --transform t -o out.parquet",
        }.items():
            yield f"{count:,} images, {title}: {cgc(*arguments.split(), cwd=scratch)}"
        cost = cost_of(sys.executable, "-m", "benchmarks.spark_ml", images, scratch / "w")
        yield f"{count:,} images, Spark ML: {cost} {cost.output.strip()}"
    predict = each(cgc_spark.load_model(scratch / "w").predict, bench.paths[:200])
    yield f"model.predict(path): {np.median(race({'': predict})['']) / 200 * 1000:.2f} ms"


def scale(bench):
    """spark-submit on the data as they are; then one executor against two."""
    submit = Path(sys.executable).with_name("spark-submit")
    job = Path(__file__).parents[2] / "jobs" / "run.py"
    model = bench.fresh("workspace")
    cost = cost_of(submit, job, bench.data, "-w", model, "--labels", "folders")
    yield f"spark-submit, {len(bench.paths):,} labelled images: {cost}"
    home = Path(__import__("pyspark").__file__).parent
    variables = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
    images, encoding = bench.distinct(bench.images), {}
    for executors in (1, 2):
        master = ("--master", f"local-cluster[{executors},1,1024]")
        arguments = (images, "-w", model, "-o", bench.scratch / "out.parquet", "--json")
        cost = cost_of(
            submit, *master, job.with_name("predict.py"), *arguments, env=os.environ | variables
        )
        encoding[executors] = json.loads(cost.output.splitlines()[-1])["seconds"]["predictions"]
        yield f"predict, {executors} executors: {cost}; encoding {encoding[executors]:.1f} s"
    yield f"two executors encode {encoding[1] / encoding[2]:.2f}x as fast as one"


def nightly(bench):
    """1,000 new files among many known ones."""
    for count in (100_000, 1_000_000):
        images, workspace = bench.tiny(count), bench.fresh("workspace")
        small = (
            "--set=codebook.size=16",
            "--set=encoding.diffusion=none",
            "--set=encoding.pyramid=[[1,1]]",
        )
        yield f"{count:,} images, first run: {cgc('run', images, '-w', workspace, LLOYD, *small)}"
        for number in range(count, count + 1000):
            write_tiny(number, images)
        cost = cgc("run", images, "-w", workspace)
        shutil.rmtree(images / str(count // 1000))
        summary = json.loads(cost.output)
        yield f"{count:,} known, {summary['images']['encoded']:,} new: {cost} {summary['seconds']}"
