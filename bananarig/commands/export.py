"""bananarig export"""

from pathlib import Path
from typing import Any

import click

from bananarig.options import EXISTING, EXISTING_FOLDER, PATH, Number, force_option
from bananarig.options.labels import label_options, yolo_tasks


@click.command(short_help="Write recordings as a COCO or YOLO data set, or as cut-outs.")
@click.argument("sources", metavar="RECORDING...", nargs=-1, required=True, type=EXISTING)
@click.option("--format", required=True, type=click.Choice(["coco", "yolo", "cutouts"], case_sensitive=False))
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder to write.")
@click.option("--task", type=yolo_tasks, help="Which YOLO labels to write.  [default: detect]")
@click.option(
    "--val", type=Number(0, 0.9), default=0.2, metavar="SHARE", help="Poses held out for validation."
)
@click.option(
    "--scenes", type=click.IntRange(0, 1_000_000), default=0, metavar="N", help="Synthetic scenes to add."
)
@click.option(
    "--backgrounds", type=EXISTING_FOLDER, help="Photos for the scenes.  [default: generated clutter]"
)
@click.option(
    "--scene-size",
    type=click.IntRange(64, 4096),
    nargs=2,
    default=(640, 480),
    metavar="W H",
    help="In pixels.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Another seed gives other scenes.")
@label_options
@force_option
def command(
    sources: tuple[Path, ...],
    format: str,
    out: Path,
    task: str | None,
    val: float,
    scenes: int,
    backgrounds: Path | None,
    scene_size: tuple[int, int],
    seed: int,
    read_options: Any,
    force: bool,
) -> None:
    """Write recordings as a COCO or YOLO data set, or as cut-outs.

    Anything else that `learn` reads will do as well, so this also converts between label formats.
    """
    if task and format != "yolo":
        raise click.UsageError("--task goes with --format yolo.")
    if scenes and format == "cutouts":
        raise click.UsageError("--scenes goes with --format coco or yolo.")
    if backgrounds and not scenes:
        raise click.UsageError("--backgrounds goes with --scenes N.")

    from acquisition.export import ExportOptions, export

    options = ExportOptions(format, task or "detect", val, scenes, backgrounds, scene_size, seed)
    click.echo(f"{out}: {export(sources, out, options, read_options, force)}")
