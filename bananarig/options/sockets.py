"""What the commands that use sockets share."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bananarig.options import EXISTING_FOLDER, together

_options = together(
    click.option(
        "--keys", type=EXISTING_FOLDER, metavar="DIR", help="This machine's folder from `bananarig keys`."
    ),
    click.option("--insecure", is_flag=True, help="Listen beyond loopback without keys."),
)


def security_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand them to the command as one argument, `security`."""

    @functools.wraps(command)
    def gathered(keys: Path | None, insecure: bool, **others: Any) -> Any:
        from rigs.zeromq.keys import Security

        return command(security=Security(keys, insecure), **others)

    return _options(gathered)


def tell(text: str) -> None:
    click.echo(text, err=True)


def show_events() -> None:
    """Print what happens in the background, such as a dropped message or a reload, with its time."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("bananarig").setLevel(logging.INFO)
