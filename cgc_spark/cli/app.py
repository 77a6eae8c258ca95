"""What all commands share: --json, --verbose, plain errors and exit statuses."""

import functools
import inspect
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

import typer

from cgc_spark.cli.display import readable
from cgc_spark.errors import CgcError, TooManyRejectedError
from cgc_spark.progress import log

Command = Callable[..., dict[str, Any]]

app = typer.Typer(
    help="Bag-of-visual-words features and labels for image collections, on Spark.",
    epilog="Example: cgc demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_INTERRUPTED = 130
_SWITCHES = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False,
        annotation=Annotated[bool, typer.Option(flag, help=meaning)],
    )
    for name, flag, meaning in (
        ("verbose", "--verbose", "Show Spark's log, and the stack trace of a failure."),
        ("as_json", "--json", "Print the result as one JSON object."),
    )
]


def command(
    example: str, name: str | None = None, group: typer.Typer = app
) -> Callable[[Command], Command]:
    """Register a function that returns a summary."""

    def register(function: Command) -> Command:
        @functools.wraps(function)
        def invoke(*, verbose: bool, as_json: bool, **arguments: Any) -> None:
            raise typer.Exit(_execute(lambda: function(**arguments), verbose, as_json))

        own = inspect.signature(function).parameters.values()
        invoke.__signature__ = inspect.Signature([*own, *_SWITCHES])  # type: ignore[attr-defined]
        invoke.__annotations__ = {each.name: each.annotation for each in (*own, *_SWITCHES)}
        group.command(name, epilog=f"Example: {example}")(invoke)
        return function

    return register


def _execute(work: Callable[[], dict[str, Any]], verbose: bool, as_json: bool) -> int:
    # spark-submit joins standard error to standard output, where it would spoil the JSON.
    silent = as_json and "PYSPARK_GATEWAY_PORT" in os.environ
    if not verbose:  # On Ctrl-C, py4j logs a stack trace to the root logger.
        logging.getLogger().addHandler(logging.NullHandler())
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.DEBUG if verbose else logging.CRITICAL if silent else logging.INFO)
    summary: dict[str, Any] = {}
    status, failure = 0, None
    try:
        summary = work()
    except KeyboardInterrupt:
        status, failure = _INTERRUPTED, "Stopped. The same command goes on from here."
    except Exception as error:
        if verbose:
            traceback.print_exc()
        status, failure = 1, f"{type(error).__name__}: {error} (--verbose shows the whole trace)"
        if isinstance(error, CgcError):
            status, failure = error.exit_status, str(error)
        if isinstance(error, TooManyRejectedError):
            summary = error.summary
    if as_json:
        print(json.dumps(summary | ({"error": failure} if failure else {})), flush=True)
    elif summary:
        print(readable(summary), flush=True)
    if failure:
        log.error("cgc: %s", failure)
    return status
