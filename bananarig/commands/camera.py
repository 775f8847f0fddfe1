"""`bananarig camera`."""

import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from bananarig.options.sockets import security_options, show_events, tell

if TYPE_CHECKING:
    from rigs.zeromq.keys import Security


@click.command()
@click.argument("source")
@click.option(
    "--publish",
    required=True,
    metavar="ADDRESS",
    help="tcp://… to bind and publish, or hub:tcp://… to send to the hub of `live`.",
)
@click.option("--name", help="The camera's name in messages.  [default: this machine's name and the source]")
@click.option("--quality", type=click.IntRange(1, 100), default=90, metavar="Q", help="JPEG quality.")
@click.option("--raw", is_flag=True, help="Send exact pixels instead of JPEG.")
@click.option("--repeat", is_flag=True, help="Start a video file over at its end.")
@security_options
def command(
    source: str, publish: str, name: str | None, quality: int, raw: bool, repeat: bool, security: "Security"
) -> None:
    """Send frames to another machine, in imagezmq's format.

    SOURCE is a camera index, a video file or URL, or sim.
    """
    from bananarig.frame_sources import Sources, public_name
    from rigs.zeromq.sender import FrameSender

    show_events()
    name = name or f"{socket.gethostname()}/{public_name(source)}"
    sent, answered = 0, True
    with (
        FrameSender(publish, name, jpeg_quality=None if raw else quality, security=security) as sender,
        suppress(KeyboardInterrupt),
    ):
        sender.wait_for_subscribers()
        with Sources([source], security, repeat) as frames:
            tell(f"Sending {name} on {sender.address}. Stop with Ctrl-C.")
            while not frames.ended:
                if (frame := frames.take(0.2)) is not None:
                    was_answered, answered = answered, sender.send(frame.image, frame.captured_at)
                    sent += answered
                    if was_answered and not answered:
                        tell(
                            f"{sender.address} does not answer. Is it running, with these keys? Still trying."
                        )
    tell(f"Sent {sent} frames.")
