"""Time cgc-spark beside its peers, turn about, on the same cores and images.

A ratio is the peer's time over ours: the median of the rounds.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import commands, jobs, kernels
from benchmarks.images import Bench

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(kernels.dense, kernels.words, kernels.rounding, kernels.coding, kernels.crossing),
        kernels.recipes,
        *(jobs.kmeans, jobs.whole, jobs.keypoints, jobs.photos),
        *(commands.breadth, commands.scale, commands.nightly),
    )
}

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("data", type=Path, help="class folders of small JPEGs, such as Scene-15")
parser.add_argument("names", nargs="*", help=f"all by default: {', '.join(BENCHMARKS)}")
parser.add_argument("--images", type=int, default=30_000, help="size of the large collection")
parser.add_argument("--rounds", type=int, default=3, help="of whole jobs; kernels get 7")
parser.add_argument("--scratch", type=Path, help="keeps the generated collections between calls")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark {', '.join(unknown)}")
with tempfile.TemporaryDirectory() as passing:
    scratch = (arguments.scratch or Path(passing)).absolute()
    scratch.mkdir(exist_ok=True)
    bench = Bench(arguments.data.absolute(), scratch, arguments.images, arguments.rounds)
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        for line in BENCHMARKS[name](bench):
            print(f"  {line}", flush=True)
