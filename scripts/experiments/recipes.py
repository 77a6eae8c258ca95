"""Accuracy of the built-in recipes, and tables 1 to 4 of Yoshida and Yamada, as Markdown.

Recipes that are measured together share their splits, descriptors, codebooks and words.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

from cgc_spark.pipeline.evaluate import compare
from cgc_spark.pipeline.survey import gather_inputs
from cgc_spark.recipe.loading import load_recipe, parse_overrides

PER_CLASS = {"scene15": 100, "caltech101": 30}
METHODS = ("paper-bof", "paper-spm", "paper-llc", "paper-cgc")
# The paper names neither its ten classes nor their sizes: these are the first ten.
TABLE_1_CLASSES = 10


class Experiments:
    def __init__(self, arguments, scratch):
        self.arguments, self.scratch = arguments, scratch

    def recipe(self, name, **changes):
        settings = {key.replace("__", "."): value for key, value in changes.items()}
        return load_recipe(name, parse_overrides(self.arguments.set) | settings)

    def measure(self, data, recipes, source=None):
        inputs = gather_inputs(source or getattr(self.arguments, data), "folders")
        sizes = {"train_per_class": PER_CLASS[data], "test_per_class": PER_CLASS[data]}
        results = compare(
            inputs, self.scratch / "w", recipes, splits=self.arguments.splits, **sizes
        )
        for name, result in results.items():
            cells = [
                f"{100 * result[key]:.1f} ± {100 * result['spread'][key]:.1f}"
                for key in ("accuracy", "mean_class_accuracy")
            ]
            graphs = [split["graph"] for split in result["splits"] if split["graph"]]
            for fact in ("mean_degree", "average_path_length"):
                cells.append(f"{np.mean([graph[fact] for graph in graphs]):.2f}" if graphs else "")
            print(f"| {data} | {name} | {' | '.join(cells)} |", flush=True)

    def graphs(self):
        """Tables 1 and 2."""
        subset = self.scratch / "ten-classes"
        subset.mkdir()
        for folder in sorted(self.arguments.caltech101.iterdir())[:TABLE_1_CLASSES]:
            (subset / folder.name).symlink_to(folder.absolute())
        recipes = {f"{k}-NNG": self.recipe("paper-cgc", graph__neighbours=k) for k in (1, 3, 5)}
        recipes |= {kind: self.recipe("paper-cgc", graph__kind=kind) for kind in ("rng", "gabriel")}
        self.measure("caltech101", recipes, subset)
        dense = {"descriptors__kind": "dense", "descriptors__step": 5, "graph__kind": "grid"}
        self.measure("caltech101", {"grid": self.recipe("paper-cgc", **dense)}, subset)

    def scenes(self):
        """Table 3."""
        recipes = {
            f"{name}, {size:,} words": self.recipe(name, codebook__size=size)
            for size in self.arguments.words
            for name in METHODS
        }
        self.measure("scene15", recipes)

    def objects(self):
        """Table 4."""
        self.measure("caltech101", {name: self.recipe(name) for name in METHODS})

    def default(self):
        plain = self.recipe("default", encoding__diffusion="none")
        for data in PER_CLASS:
            self.measure(data, {"default": self.recipe("default"), "default, no graph": plain})

    def accurate(self):
        for data in PER_CLASS:
            self.measure(data, {"accurate": self.recipe("accurate")})


def main():
    names = ["graphs", "scenes", "objects", "default", "accurate"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene15", type=Path)
    parser.add_argument("caltech101", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--words", nargs="+", type=int, default=[1024, 2048, 4096])
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cgc_spark").setLevel(logging.INFO)
    print("| data | recipe | accuracy | mean class accuracy | mean degree | path length |")
    print("|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only:
            getattr(Experiments(arguments, Path(scratch)), name)()


if __name__ == "__main__":
    main()
