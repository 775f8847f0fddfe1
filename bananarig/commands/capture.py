"""`bananarig capture`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bananarig.options import PATH, force_option
from bananarig.options.capture import capture_options

if TYPE_CHECKING:
    from acquisition.capture.planning import CaptureOptions


@click.command("capture")
@click.argument("rig")
@click.option("--name", required=True, help="What the object is called.")
@click.option("--out", type=PATH, required=True, metavar="RECORDING", help="The folder to record into.")
@capture_options
@click.option("--dry-run", is_flag=True, help="Print the plan and its time, without touching a device.")
@force_option
def command(rig: str, name: str, out: Path, options: "CaptureOptions", dry_run: bool, force: bool) -> None:
    """Record an object on a rig.

    RIG is a rig file, `sim` for a simulated can, or `sim:OBJECT` with a mesh or a folder of cut-outs.
    """
    from acquisition.capture.planning import describe_plan, make_plan
    from bananarig.capturing import capture
    from bananarig.rigging import named_rig

    if dry_run:
        with named_rig(rig, options.setup) as file:
            click.echo(describe_plan(make_plan(file, options), file))
        return
    recording = capture(rig, name, out, options, force)
    click.echo(f"{out}: {len(recording.finished)} frames of {name}, {len(recording.plan.poses)} poses")
