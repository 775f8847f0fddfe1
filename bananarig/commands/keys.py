"""`bananarig keys`."""

from pathlib import Path

import click

from bananarig.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("clients", metavar="CLIENT...", nargs=-1, required=True)
def command(folder: Path, clients: tuple[str, ...]) -> None:
    """Make the keys that let cameras and robots reach `live` over a network.

    DIR/server is for `live --keys`. Copy DIR/CLIENT to that client's machine. Run this again to add clients;
    delete DIR/server/clients/CLIENT.key to refuse one from its next connection on.
    """
    from rigs.zeromq.keys import make_keys

    for made in make_keys(folder, clients):
        use = "for `bananarig live --keys`" if made.name == "server" else "to copy to that client"
        click.echo(f"{made}: {use}")
