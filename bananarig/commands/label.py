"""bananarig label"""

import contextlib
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bananarig.options import EXISTING, PATH

if TYPE_CHECKING:
    from acquisition.labelling.recordings import Labelled

_Box = tuple[float, float, float, float]


def _parse_box(context: click.Context, parameter: click.Parameter, text: str | None) -> _Box | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        x, y, width, height = map(float, text.replace(",", " ").split())
        if math.isfinite(x + y + width + height) and min(width, height) > 0:
            return x, y, width, height
    raise click.BadParameter(f"{text!r} is not four numbers X,Y,W,H with a width and height above 0.")


@click.command()
@click.argument("source", type=EXISTING, metavar="RECORDING|PHOTOS|VIDEO")
@click.option("--name", help="The object's name, for photos or a video.")
@click.option("--out", type=PATH, metavar="RECORDING", help="The recording to make from photos or a video.")
@click.option("--box", callback=_parse_box, metavar="X,Y,W,H", help="The object in the video's first frame.")
@click.option("--review", is_flag=True, help="Then serve a page that shows the labels, worst first.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The page's port; 0 takes a free one.")
@click.option("--force", is_flag=True, help="Label a recording anew, or replace an existing output.")
def command(
    source: Path, name: str | None, out: Path | None, box: _Box | None, review: bool, port: int, force: bool
) -> None:
    """Work out masks, boxes and grids, with no clicks.

    The source is a rig's recording, a folder of turntable photos before one plain cloth, or a video.
    """
    labelled = _label(source, name, out, box, force)
    click.echo(labelled.summary())
    if review:
        from bananarig.review.web import serve_review

        with serve_review(labelled, port) as server, contextlib.suppress(KeyboardInterrupt):
            click.echo(f"Review at {server.url} and press Ctrl-C when done.")
            while True:
                time.sleep(1)
        click.echo(labelled.summary())
    elif not labelled.kept:
        raise click.ClickException("No pose is usable. Look at them with --review.")


def _label(source: Path, name: str | None, out: Path | None, box: _Box | None, force: bool) -> "Labelled":
    from acquisition.labelling.recordings import label_recording
    from acquisition.recording import HEADER_FILE, Recording, is_recording

    if is_recording(source):
        if name or out or box:
            raise click.UsageError(f"{source} is a recording, so it takes no --name, --out or --box.")
        return label_recording(Recording(source), force, must_save=True)
    if name is None or out is None:
        raise click.UsageError(
            f"{source} is not a recording: it has no {HEADER_FILE}. "
            "For photos or a video, give --name and --out."
        )
    if source.is_dir():
        if box:
            raise click.UsageError(f"--box is for a video, and {source} is a folder.")
        from acquisition.labelling.photos import label_photos

        label_photos(source, name, out, force)
    else:
        if box is None:
            raise click.UsageError("A video needs --box X,Y,W,H around the object in its first frame.")
        from acquisition.labelling.video import label_video

        label_video(source, name, box, out, force)
    return label_recording(Recording(out))
