"""`bananarig live`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bananarig.options import EXISTING_FILE, Number, size_options, threshold_option
from bananarig.options.sockets import security_options, show_events, tell

if TYPE_CHECKING:
    from rigs.zeromq.keys import Security


class _Named(click.ParamType):
    """`VALUE` or `NAME=VALUE`, as a pair whose name may be None."""

    name = "named value"

    def __init__(self, value_type: click.ParamType) -> None:
        self._value_type = value_type

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(click.BadParameter):  # a file's own name may hold an equals sign
            return None, self._value_type.convert(value, param, ctx)
        name, _, rest = value.rpartition("=")
        return name, self._value_type.convert(rest, param, ctx)


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("more_sources", nargs=-1, metavar="")
@click.option(
    "--source",
    "sources",
    required=True,
    multiple=True,
    metavar="SOURCE...",
    help="A camera index, a video file or URL, sim, tcp://… (an imagezmq publisher) or hub:tcp://… "
    "(answer imagezmq REQ senders).",
)
@click.option("--publish", metavar="ADDRESS", help="Publish a message per frame here.")
@click.option("--serve", metavar="ADDRESS", help="Answer requests here: an image in, its detections out.")
@click.option("--web", metavar="[HOST:]PORT", help="Serve the page.")
@size_options
@threshold_option
@click.option(
    "--calibration",
    "calibrations",
    type=_Named(EXISTING_FILE),
    multiple=True,
    metavar="[CAMERA=]FILE",
    help="From `calibrate`: adds positions in mm.",
)
@click.option(
    "--height",
    "heights",
    type=_Named(Number(-10_000, 10_000)),
    multiple=True,
    metavar="[NAME=]MM",
    help="How far a part's visible face is above the work plane. Needed with --calibration.",
)
@click.option("--repeat", is_flag=True, help="Start video files over at their end.")
@security_options
def command(
    model: Path,
    more_sources: tuple[str, ...],
    sources: tuple[str, ...],
    publish: str | None,
    serve: str | None,
    web: str | None,
    min_size: float | None,
    max_size: float | None,
    threshold: float,
    calibrations: tuple[tuple[str | None, Path], ...],
    heights: tuple[tuple[str | None, float], ...],
    repeat: bool,
    security: "Security",
) -> None:
    """Find and track objects in live video, always on the newest frame.

    With neither --publish nor --web, the messages go to standard output, one line each.
    """
    from bananarig.calibration.geometry import load_calibration
    from bananarig.live.locator import Locator
    from bananarig.live.loop import LiveLoop
    from bananarig.live.search import Search

    if heights and not calibrations:
        raise click.UsageError("--height needs --calibration.")
    if len(dict(calibrations)) < len(calibrations):
        raise click.UsageError("Give each --calibration a camera of its own: --calibration CAMERA=FILE.")
    by_camera = {camera: load_calibration(path) for camera, path in calibrations}
    show_events()
    with ExitStack() as stack:
        loop = stack.enter_context(
            LiveLoop(
                model,
                sources + more_sources,
                publish=publish,
                serve=serve,
                search=Search(min_size, max_size, threshold),
                security=security,
                locator=Locator(by_camera, dict(heights)) if by_camera else None,
                repeat=repeat,
                on_message=None if publish or web else click.echo,
            )
        )
        places = [("Source", name) for name in loop.sources]
        places += [("Publishing on", loop.publish_address or ""), ("Serving on", loop.serve_address or "")]
        if web is not None:
            from bananarig.live.web import serve_page  # the web server is slow to import

            places.append(("Page at", stack.enter_context(serve_page(loop, web, security)).url))
        tell("\n".join(f"{what} {where}" for what, where in places if where))
        with suppress(KeyboardInterrupt):
            tell("Running. Stop with Ctrl-C.")
            while not loop.wait(0.2):  # on Windows, Ctrl-C cannot interrupt a wait
                pass
            if not loop.handled:  # the videos have ended
                raise click.ClickException(f"No frame could be searched. {loop.inbox.last_rejection}")
    tell(f"Handled {loop.handled} frames, dropped {loop.dropped}, rejected {loop.inbox.rejected} messages.")
