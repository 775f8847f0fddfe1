"""`bananarig calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bananarig.options import EXISTING_FILE, PATH, Number, force_option
from bananarig.options.sockets import security_options, show_events, tell

if TYPE_CHECKING:
    from bananarig.calibration.board import BoardView
    from rigs.zeromq.keys import Security


@click.command()
@click.argument("source", required=False)
@click.option("--out", type=PATH, metavar="CALIBRATION", help="The calibration file to write.")
@click.option("--board", type=PATH, metavar="FILE", help="Write the board to print, as .pdf or .png.")
@click.option(
    "--square", type=Number(0.1, 1000), default=25, metavar="MM", help="A square's side, as printed."
)
@click.option(
    "--thickness", type=Number(0, 1000), default=0, metavar="MM", help="Of the board and its backing."
)
@click.option(
    "--plane",
    type=EXISTING_FILE,
    metavar="PHOTO",
    help="The board lying on the work plane.  [default: the last view]",
)
@force_option
@security_options
def command(
    source: str | None,
    out: Path | None,
    board: Path | None,
    square: float,
    thickness: float,
    plane: Path | None,
    force: bool,
    security: "Security",
) -> None:
    """Find the lens and the work plane, for positions in millimetres.

    First print the board that --board writes. SOURCE shows it in many poses, and last lying on the work
    plane: a folder of photos, a video, or any source of `live`.
    """
    from acquisition.files import check_output_file
    from acquisition.kinds import CALIBRATION
    from bananarig.calibration.board import write_board
    from bananarig.calibration.fit import coverage, fit
    from bananarig.calibration.views import board_in_photo

    if (source is None) != (out is None) or (source is None) == (board is None):
        raise click.UsageError("Give either --board FILE, for the board to print, or SOURCE and --out.")
    if board is not None:
        write_board(board, force)
        click.echo(f"Wrote {board}. Print it at 100 %, and glue it to something flat.")
    elif source is not None and out is not None:
        check_output_file(out, force, CALIBRATION)
        views, on_plane = _collect(source, board_in_photo(plane) if plane else None, security)
        views = [view for view in views if view.distance_px(on_plane) > 1]
        calibration = fit(views, on_plane, square, thickness, plane_is_certain=plane is not None)
        calibration.save(out, force)
        click.echo(
            f"Wrote {out}: {len(views) + 1} views cover {coverage([on_plane, *views]):.0%} of the picture "
            f"and fit to {calibration.error_px:.2f} px.\n"
            f"The camera is {calibration.camera_position_mm[2]:.0f} mm above the plane, "
            f"and {calibration.tilt_deg:.1f}° from looking straight down."
        )


def _collect(
    source: str, on_plane: "BoardView | None", security: "Security"
) -> tuple[list["BoardView"], "BoardView"]:
    from bananarig.calibration.views import resting_board, views_from_camera, views_in_files
    from bananarig.frame_sources import Sources
    from engine.errors import InputError

    if not source.isdecimal() and (Path(source).is_dir() or Path(source).is_file()):
        collected = views_in_files(Path(source))
        on_plane = on_plane or collected.last
        if on_plane is None:
            raise InputError(
                f"The last picture in {source} must show the board on the work plane, or use --plane."
            )
        return collected.views, on_plane
    show_events()
    with Sources([source], security) as camera:
        views = views_from_camera(camera, tell)
        if on_plane is None:
            click.prompt(
                "Lay the board on the work plane, then press Enter", "", show_default=False, err=True
            )
        return views, on_plane or resting_board(camera)
