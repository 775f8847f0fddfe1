"""bananarig detect"""

from pathlib import Path

import click

from bananarig.options import EXISTING, EXISTING_FILE, PATH, force_option, size_options, threshold_option


@click.command(short_help="Find a model's objects in images or videos.")
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=EXISTING)
@size_options
@threshold_option
@click.option(
    "--results", type=PATH, metavar="FILE", help="Write JSON; for a COCO file, a COCO results list."
)
@click.option("--draw", type=PATH, metavar="DIR", help="Write each image with its detections drawn in.")
@force_option
def command(
    model_path: Path,
    inputs: tuple[Path, ...],
    min_size: float | None,
    max_size: float | None,
    threshold: float,
    results: Path | None,
    draw: Path | None,
    force: bool,
) -> None:
    """Find a model's objects. An INPUT is an image, a folder of images, a video or a COCO file.

    Prints one line per detection: image, name, score, and the box's x, y, width and height.
    """
    from functools import partial

    from bananarig.detecting import Batch
    from bananarig.model import load

    model = load(model_path)
    batch = Batch(model_path, inputs, results, draw, force)
    for label, detections in batch.run(
        model, partial(model.detect, min_size=min_size, max_size=max_size, threshold=threshold)
    ):
        for found in detections:
            click.echo("\t".join([label, found.name, f"{found.score:.3f}", *(f"{v:.1f}" for v in found.box)]))
