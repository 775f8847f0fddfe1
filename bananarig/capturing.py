"""Recording an object on a rig."""

import sys
from dataclasses import replace
from pathlib import Path

from acquisition.capture.planning import CaptureOptions, make_plan, rig_conditions
from acquisition.capture.progress import Progress
from acquisition.capture.runner import Capture
from acquisition.files import check_output_folder
from acquisition.recording import HEADER_FILE, Recording, check_name, is_recording
from bananarig.rigging import named_rig
from engine.errors import InputError
from rigs.rig import open_rig
from rigs.rig_file import RigFile


def capture(
    rig: str | Path, name: str, out: str | Path, options: CaptureOptions | None = None, force: bool = False
) -> Recording:
    """Record the object `name` into the folder `out`. `rig` is a rig file, "sim" or "sim:OBJECT"."""
    out, options = Path(out), options or CaptureOptions()
    check_name(name)
    if options.resume and force:
        raise InputError("--resume keeps the frames so far and --force replaces them. Choose one.")
    begun = Recording(out) if options.resume and is_recording(out) else None
    if begun is None:
        if is_recording(out) and not force:
            raise InputError(f"{out} already exists. Finish it with --resume, or replace it with --force.")
        check_output_folder(out, force, HEADER_FILE)
    with named_rig(rig, options.setup or (begun.setup if begun else None)) as file:
        if begun:
            _check_resumable(begun, file, name, options)
            if begun.complete:
                return begun
        plan = begun.plan if begun else make_plan(file, options)
        created = begun

        def create(details: dict[str, object]) -> Recording:
            nonlocal created
            created = Recording.create(out, name, plan, setup=file.setup, details=details, force=force)
            return created

        try:
            with Progress(name, options.preview_port) as progress, open_rig(file) as opened:
                run = Capture(opened, plan, name, progress)
                return run.resume(begun) if begun else run.start(create)
        finally:
            if created and not created.complete:
                kept = f"{len(created.finished)} of {len(plan.shots())} frames"
                print(f"{out} holds {kept}. Add --resume to take the rest.", file=sys.stderr)


def _check_resumable(recording: Recording, file: RigFile, name: str, options: CaptureOptions) -> None:
    plan, path = recording.plan, recording.path
    if recording.name != name:
        raise InputError(f"{path} is a recording of {recording.name!r}, not of {name!r}.")
    has_angles = recording.setup == "side-on" and plan.poses[0].angle_deg is not None
    if (
        recording.source != "rig"
        or plan.conditions != rig_conditions(file)
        or has_angles != bool(file.turntable)
    ):
        raise InputError(f"{path} was begun on a rig with another turntable, backdrop or set of lamps.")
    options = replace(
        options, tilts_deg=options.tilts_deg or (tuple(plan.tilts_deg) if file.setup == "side-on" else None)
    )
    asked = make_plan(file, options)
    spacing_differs = [pose.angle_deg for pose in asked.poses] != [pose.angle_deg for pose in plan.poses]
    if asked.tilts_deg != plan.tilts_deg or (spacing_differs and (options.step_deg or options.poses)):
        raise InputError(
            f"{path} was begun with other poses. Leave out --step, --tilts and --poses to finish it."
        )
