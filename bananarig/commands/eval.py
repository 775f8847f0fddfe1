"""bananarig eval"""

from pathlib import Path
from typing import Any

import click

from bananarig.options import EXISTING, EXISTING_FILE, PATH, force_option, size_options, threshold_option
from bananarig.options.labels import label_options


@click.command(short_help="Measure a model against labelled images.")
@click.argument("model_path", metavar="MODEL", type=EXISTING_FILE)
@click.argument("labels", type=EXISTING)
@size_options
@threshold_option
@click.option("--curve", type=PATH, metavar="PICTURE", help="Draw the precision-recall curves.")
@click.option("--mistakes", type=PATH, metavar="PICTURE", help="Draw the worst misses and false matches.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@label_options
@force_option
def command(
    model_path: Path,
    labels: Path,
    min_size: float | None,
    max_size: float | None,
    threshold: float,
    curve: Path | None,
    mistakes: Path | None,
    as_json: bool,
    read_options: Any,
    force: bool,
) -> None:
    """Measure a model against labelled images: AP50, precision and recall per object.

    LABELS is a label file, a folder of them, or a recording. Objects are matched by name.
    """
    import bananarig
    from acquisition.files import check_not_replaced, check_output_file
    from acquisition.images import check_picture_name, write_image
    from acquisition.kinds import PICTURE
    from acquisition.sources import read_source
    from bananarig.evaluation import pictures, report

    outputs = [path for path in (curve, mistakes) if path]
    for picture in outputs:
        check_picture_name(picture)
        check_output_file(picture, force, PICTURE)
    if curve and mistakes and curve.resolve() == mistakes.resolve():
        raise click.UsageError("--curve and --mistakes need two different files.")
    model, dataset = bananarig.load(model_path), read_source(labels, read_options)
    for picture in outputs:
        check_not_replaced([model_path, *(image.path for image in dataset.images)], picture)
    scores = report.evaluate(model, dataset, min_size, max_size, threshold)
    click.echo(report.as_json(scores, threshold) if as_json else report.as_table(scores, threshold))
    if curve:
        write_image(curve, pictures.curve_picture(scores, threshold))
    if mistakes:
        write_image(mistakes, pictures.mistakes_picture(scores))
