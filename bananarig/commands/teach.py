"""bananarig teach"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bananarig.options import PATH, force_option
from bananarig.options.capture import capture_options
from bananarig.options.learning import learn_and_save, learn_options, model_to_extend

if TYPE_CHECKING:
    from acquisition.capture.planning import CaptureOptions


@click.command(short_help="Capture, label and learn an object in one go.")
@click.argument("rig")
@click.option("--name", required=True, help="What the object is called.")
@click.option("--out", required=True, type=PATH, metavar="MODEL", help="The model file to write.")
@click.option(
    "--recording",
    type=PATH,
    metavar="DIR",
    help="Where the frames are kept.  [default: MODEL.recordings/NAME]",
)
@capture_options
@learn_options
@force_option
def command(
    rig: str,
    name: str,
    out: Path,
    recording: Path | None,
    options: "CaptureOptions",
    add: bool,
    force: bool,
    **learning: Any,
) -> None:
    """Record an object on a rig, label the frames, and learn a model.

    RIG is a rig file, `sim` for a simulated can, or `sim:OBJECT` with a mesh or a folder of cut-outs.
    """
    from acquisition.folders import file_name_for, real_path
    from acquisition.labelling.recordings import label_recording
    from bananarig.capturing import capture
    from bananarig.learning import check_new, negative_paths

    # What can be refused is refused before the person's time is spent at the rig.
    existing = model_to_extend(out, add, force)
    check_new(name, () if force else existing.names)
    if learning["negatives"] is not None:
        negative_paths(learning["negatives"])
    folder = recording or out.with_name(f"{out.name}.recordings") / file_name_for(name)
    if real_path(folder).is_relative_to(real_path(out)):
        raise click.UsageError(f"{out} cannot be both the model file and a folder for the recording.")
    labelled = label_recording(capture(rig, name, folder, options, force and not options.resume))
    click.echo(labelled.summary())
    learn_and_save([folder], out, existing, force, **learning)
