"""The options of every command that captures."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from bananarig.options import Number, together

SETUPS = click.Choice(["side-on", "top-down"], case_sensitive=False)


def _tilts(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    return tuple(Number(-90, 180).convert(part.strip(), parameter, context) for part in text.split(","))


def capture_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to the command as one argument, `options`."""

    @wraps(function)
    def command(*arguments: Any, **values: Any) -> Any:
        from dataclasses import fields

        from acquisition.capture.planning import CaptureOptions

        options = CaptureOptions(**{field.name: values.pop(field.name) for field in fields(CaptureOptions)})
        return function(*arguments, options=options, **values)

    return together(
        click.option(
            "--step",
            "step_deg",
            type=Number(0.1, 360),
            metavar="DEG",
            help="Angle between poses.  [default: 15]",
        ),
        click.option(
            "--tilts", "tilts_deg", callback=_tilts, metavar="DEG,DEG", help="Heights of the camera."
        ),
        click.option(
            "--poses",
            type=click.IntRange(1, 1000),
            metavar="N",
            help="Poses on a rig with no turntable.  [default: 5; top-down 2]",
        ),
        click.option("--setup", type=SETUPS, help="Set-up of the rig `sim`.  [default: side-on]"),
        click.option(
            "--empty-frames/--no-empty-frames", default=True, help="Also record the rig without the object."
        ),
        click.option("--resume", is_flag=True, help="Finish a recording that was interrupted."),
        click.option(
            "--preview",
            "preview_port",
            type=click.IntRange(0, 65535),
            metavar="PORT",
            help="Serve a page with the camera's picture and a pause button; 0 takes a free port.",
        ),
    )(command)
