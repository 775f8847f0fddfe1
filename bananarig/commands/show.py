"""bananarig show"""

from pathlib import Path

import click

from bananarig.options import EXISTING, PATH, force_option


@click.command(short_help="Draw a model or a recording.")
@click.argument("subject", metavar="MODEL|RECORDING", type=EXISTING)
@click.option(
    "--out", required=True, type=PATH, metavar="PICTURE", help="The picture to write, such as can.png."
)
@force_option
def command(subject: Path, out: Path, force: bool) -> None:
    """Draw a model's graphs as line drawings, or a recording's frames with mask, box and grid."""
    from acquisition.files import check_not_replaced, check_output_file
    from acquisition.images import check_picture_name, write_image
    from acquisition.kinds import PICTURE

    check_picture_name(out)
    check_output_file(out, force, PICTURE)
    check_not_replaced([subject, *subject.glob("*/*.png")], out)
    if subject.is_dir():
        from bananarig.pictures.labels import recording_sheet

        picture = recording_sheet(subject)
    else:
        from bananarig.model import load
        from bananarig.pictures.graphs import model_picture

        picture = model_picture(load(subject))
    write_image(out, picture)
    click.echo(out)
