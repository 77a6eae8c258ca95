import pytest

from cgc_spark.errors import InputError
from cgc_spark.recipe.loading import built_in_names, load_recipe, parse_overrides


def test_every_built_in_recipe_takes_the_common_overrides():
    papers = [f"paper-{name}" for name in ("bof", "cgc", "cross", "llc", "spm")]
    assert built_in_names() == ["accurate", "default", *papers]
    pairs = [
        "seed=3",
        "descriptors.kind=sift",
        "descriptors.patches=[16, 24]",
        "codebook.size = 64",
    ]
    for name in built_in_names():
        recipe = load_recipe(name, parse_overrides(pairs))
        assert (recipe.seed, recipe.descriptors.kind) == (3, "sift")
        assert (recipe.descriptors.patches, recipe.codebook.size) == ((16, 24), 64)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_file_is_laid_over_its_base(tmp_path, start, newline):
    path = tmp_path / "mine.toml"
    text = f'{start}base = "paper-cgc"\n[codebook]\nsize = 77\n'
    path.write_bytes(text.replace("\n", newline).encode())
    assert load_recipe("paper-cgc").differences(load_recipe(path)) == {"codebook.size": (1024, 77)}


def test_overrides_fall_on_the_remembered_recipe_and_run_settings_are_no_difference():
    remembered = load_recipe("paper-llc")
    changed = load_recipe(None, {"run.max_rejected": 1, "seed": 5}, remembered=remembered)
    assert remembered.differences(changed) == {"seed": (0, 5)}


@pytest.mark.parametrize(
    ("name", "pair", "message"),
    [
        (None, "codebok.size=5", "Did you mean 'codebook.size'"),
        (None, "size=5", "Did you mean 'codebook.size'"),
        (None, "codebook.size=16385", "codebook.size = 16385.*16384"),
        (None, "codebook.engine=faiss", "'mllib' or 'lloyd'"),
        (None, "descriptors.patches=[15]", "descriptors.patches.*multiple of 4"),
        (None, "codebook.size", "KEY=VALUE"),
        ("paper-cgc", "graph.kind=grid", "no grid"),
        ("defualt", "seed=1", "one of accurate, default"),
    ],
)
def test_a_bad_setting_names_cause_and_remedy(name, pair, message):
    with pytest.raises(InputError, match=message):
        load_recipe(name, parse_overrides([pair]))


def test_broken_toml_names_the_line(tmp_path):
    (tmp_path / "r.toml").write_text("seed = 1\nsize 4\n")
    with pytest.raises(InputError, match="line 2"):
        load_recipe(tmp_path / "r.toml")
