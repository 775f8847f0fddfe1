"""bananarig learn"""

from pathlib import Path
from typing import Any

import click

from bananarig.options import EXISTING, PATH, force_option
from bananarig.options.labels import label_options
from bananarig.options.learning import learn_and_save, learn_options, model_to_extend


@click.command(short_help="Learn a model from recordings, labelled photos or cut-outs.")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=EXISTING)
@click.option("--out", required=True, type=PATH, metavar="MODEL", help="The model file to write.")
@learn_options
@label_options
@force_option
def command(sources: tuple[Path, ...], out: Path, add: bool, force: bool, **options: Any) -> None:
    """Learn every object in the sources into one model.

    A SOURCE is a recording, a label file or a folder of them, or a folder of cut-outs named after its object.
    """
    from acquisition.files import check_not_replaced

    check_not_replaced(sources, out)
    learn_and_save(sources, out, model_to_extend(out, add, force), force, **options)
