"""What the commands that learn share: their options, and writing the model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bananarig.options import EXISTING_FOLDER, Number, together

if TYPE_CHECKING:
    from bananarig.model import Model

learn_options = together(
    click.option("--negatives", type=EXISTING_FOLDER, metavar="DIR", help="Photos without the objects."),
    click.option(
        "--roll",
        type=Number(0, 180),
        metavar="DEG",
        help="Rotation to expect, ±.  [default: 15; top-down, 180]",
    ),
    click.option("--mirror", is_flag=True, help="Mirror images count as the object."),
    click.option(
        "--method",
        type=click.Choice(["finder", "graph", "plain-graph"]),
        default="finder",
        help="graph: scan with graphs alone. plain-graph: and score them as the paper does.",
    ),
    click.option("--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same model."),
    click.option(
        "--add", is_flag=True, help="Add to the existing model; its other objects stay as they are."
    ),
)


def model_to_extend(out: Path, add: bool, force: bool) -> "Model":
    """The objects that stay in the output. This fails before any long work if it cannot be written."""
    from acquisition.files import check_output_file
    from acquisition.kinds import MODEL
    from bananarig.model import Model, load

    check_output_file(out, force or add, MODEL)
    return load(out) if add and out.exists() else Model([])


def learn_and_save(
    sources: Sequence[Path], out: Path, existing: "Model", force: bool, **options: Any
) -> None:
    import time

    from bananarig.learning import learn
    from bananarig.model import Model

    started = time.perf_counter()
    learned = learn(
        sources, corrections=out, progress=True, spared=() if force else existing.names, **options
    )
    model = Model((existing.detectors | learned.detectors).values())
    model.save(out, force=force or bool(existing.names))
    seconds, kilobytes = time.perf_counter() - started, out.stat().st_size / 1000
    click.echo(f"Learned {', '.join(learned.names)} in {seconds:.1f} s.")
    click.echo(f"{out} ({kilobytes:.0f} kB) holds {', '.join(model.names)}.")
