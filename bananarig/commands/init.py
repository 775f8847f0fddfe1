"""`bananarig init`."""

from importlib.resources import files
from pathlib import Path

import click

from bananarig.options import PATH, force_option

_EXAMPLES = files("rigs") / "examples"
_NAMES = sorted(each.name.removesuffix(".toml") for each in _EXAMPLES.iterdir())


@click.command("init")
@click.argument("rig", type=PATH, default="rig.toml")
@click.option("--example", type=click.Choice(_NAMES), default="grbl", help="The set-up to start from.")
@force_option
def command(rig: Path, example: str, force: bool) -> None:
    """Write a commented rig file; list ports and cameras."""
    from acquisition.files import check_output_file, write_atomically
    from acquisition.kinds import RIG
    from rigs.discovery import cameras, serial_ports

    check_output_file(rig, force, RIG)
    write_atomically(rig, (_EXAMPLES / f"{example}.toml").read_bytes())
    for title, found in (("Serial ports", serial_ports()), ("Cameras", cameras())):
        click.echo(f"{title}:\n  " + "\n  ".join(found or ["none found"]))
    click.echo(f"Wrote {rig}. Edit it, then run: bananarig doctor {rig}")
