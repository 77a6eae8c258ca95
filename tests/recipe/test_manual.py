import json
import re
from pathlib import Path

from cgc_spark.recipe.loading import load_recipe

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()


def test_the_table_of_settings_is_the_default_recipe():
    table = PAGE.partition("## Settings")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", table, re.MULTILINE)
    assert {key: json.loads(value) for key, value in rows} == load_recipe("default").flat()


def test_the_example_file_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    changed = load_recipe("paper-cgc").differences(load_recipe(tmp_path / "mine.toml"))
    assert changed == {"seed": (0, 1), "graph.kind": ("auto", "gabriel")}
