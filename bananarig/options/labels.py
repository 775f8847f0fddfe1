"""Command line options for what a label file cannot say about itself."""

import functools
from collections.abc import Callable
from typing import Any

import click

from bananarig.options import together

yolo_tasks = click.Choice(["detect", "segment", "pose", "obb"], case_sensitive=False)

_options = together(
    click.option("--zero-based", is_flag=True, help="Pascal VOC or .pts labels count pixels from 0, not 1."),
    click.option("--yolo-task", type=yolo_tasks, help="What YOLO rows hold, if data.yaml does not tell."),
    click.option(
        "--column", multiple=True, metavar="FIELD=HEADER", help="A CSV column, such as image=Photo."
    ),
    click.option("--default-name", default="object", metavar="NAME", help="For labels that have no name."),
)


def label_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to the command as one argument, `read_options`."""

    @functools.wraps(command)
    def gathered(
        zero_based: bool, yolo_task: str | None, column: tuple[str, ...], default_name: str, **others: Any
    ) -> Any:
        from acquisition.formats.reading import ReadOptions
        from acquisition.formats.table import HEADERS

        columns = {field.strip().lower(): header for field, _, header in (c.partition("=") for c in column)}
        if not (columns.keys() <= HEADERS.keys() and all(columns.values())):
            raise click.BadParameter(
                f"expected FIELD=HEADER, with one of {', '.join(HEADERS)}.", param_hint="--column"
            )
        return command(read_options=ReadOptions(zero_based, yolo_task, columns, default_name), **others)

    return _options(gathered)
