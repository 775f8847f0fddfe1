"""Command line options that several commands share: the plain ones here, and a module for each group."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class Number(click.FloatRange):
    """A finite number within a range; click's own range lets NaN through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def together(*options: Decorator) -> Decorator:
    """One decorator that applies several, in the order written."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


force_option = click.option("--force", is_flag=True, help="Replace an earlier output of the same kind.")

size_options = together(
    click.option(
        "--min-size",
        type=Number(min=1),
        metavar="PX",
        help="Smallest longer side of the box.  [default: a tenth of the image's shorter side]",
    ),
    click.option(
        "--max-size",
        type=Number(min=1),
        metavar="PX",
        help="Largest longer side of the box.  [default: the image's shorter side]",
    ),
)

threshold_option = click.option(
    "--threshold", type=Number(0, 1), default=0.5, metavar="P", help="Lowest score reported; 0 for all."
)
