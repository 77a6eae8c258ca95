import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from cgc_spark.cli import app

ROOT = Path(__file__).parents[2]


def cgc(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def commands(group=None, path=()):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def parse(line):
    """Check a command line against its command, without running it."""
    words = shlex.split(line, comments=True)[1:]
    path, command = next(pair for pair in commands() if list(pair[0]) == words[: len(pair[0])])
    return command.make_context("cgc", words[len(path) :]).params


def test_every_command_has_a_valid_example_and_a_job():
    for path, command in commands():
        assert parse(command.epilog.removeprefix("Example: "))["as_json"] is False
        assert f'main("{path[0]}")' in (ROOT / "jobs" / f"{path[0]}.py").read_text()


def test_the_manuals_command_lines_are_valid():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in page.read_text().replace("\\\n", "").splitlines()]
    examples = [line.removeprefix("scripts/") for line in map(str.strip, lines)]
    examples = [line for line in examples if line.startswith("cgc ")]
    assert len(examples) > 15
    for example in examples:
        assert "verbose" in parse(example), example


def test_the_demo_learns_and_points_to_its_report(spark, tmp_path):
    result = cgc("demo", tmp_path, "--set", "codebook.engine=lloyd", "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["images"]["encoded"]) == (0, 360)
    assert summary["accuracy"] > 0.6  # Chance is 1 in 6.
    assert "triangles" in Path(summary["report"]).read_text()
    assert "images: ok 360," in cgc("status", "-w", summary["workspace"]).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere -w w", "nowhere does not exist"),
        ("run . -w w --set codebook.sise=4", "Did you mean 'codebook.size'"),
        ("evaluate . -w w --train-size 5 --train-per-class 5", "Give either"),
        ("status -w .", "not a workspace"),
        ("export features -w w -o out.xlsx", ".parquet or .csv"),
    ],
)
def test_bad_input_exits_2_with_one_line(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cgc(*arguments.split(), "--json")
    assert result.exit_code == 2
    assert message in json.loads(result.stdout)["error"]
    assert len(result.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_status_and_a_loaded_model_never_import_pyspark(fitted_run):
    photos, workspace, _ = fitted_run
    program = (
        "import sys, cgc_spark, cgc_spark.cli; cgc_spark.status(sys.argv[1]);"
        "model = cgc_spark.load_model(sys.argv[1]);"
        "print(model.predict(sys.argv[2]).label, 'pyspark' in sys.modules)"
    )
    arguments = [sys.executable, "-c", program, workspace, photos / "spots/3.png"]
    assert subprocess.check_output(arguments, text=True).split() == ["spots", "False"]
