"""bananarig demo"""

from pathlib import Path

import click

from bananarig.options import PATH, force_option


@click.command(short_help="From a simulated rig to live detection, with no hardware.")
@click.option("--out", type=PATH, default="bananarig-demo", metavar="DIR", help="Where the results go.")
@force_option
def command(out: Path, force: bool) -> None:
    """Record a can on a simulated rig, label and learn it, then find it live in scenes that are new to it."""
    from acquisition.files import new_folder
    from bananarig.demo import MODEL_FILE, SUMMARY_PICTURE, run_demo

    with new_folder(out, force, marker=SUMMARY_PICTURE) as folder:
        for line in run_demo(folder):
            click.echo(line)
    click.echo(f"The pictures, the recording and the model are in {out}. To watch it run:")
    click.echo(f"  bananarig live {out / MODEL_FILE} --source sim --web 8080")
