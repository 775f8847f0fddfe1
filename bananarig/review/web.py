"""The review page: every pose with its label, worst first, to keep or reject."""

import asyncio
from pathlib import Path
from typing import Any, get_args

import cv2
from aiohttp import web

from acquisition.labelling.recordings import Labelled
from acquisition.labelling.store import Decision, PoseLabel, save_decision
from bananarig.pictures.labels import draw_label
from engine.errors import InputError
from rigs.pages import PageServer

_SIDES_PX = {"small": 192, "large": 900}


def serve_review(labelled: Labelled, port: int = 0) -> PageServer:
    """Serve the page on loopback until closed. Each decision is on the disk before the page shows it."""
    labels = {str(label.pose): label for label in labelled.labels}
    frame_count = len(labelled.recording.plan.conditions)
    saving = asyncio.Lock()

    def described(label: PoseLabel) -> dict[str, Any]:
        return {
            "pose": label.pose,
            "title": labelled.title(label),
            "quality": label.quality,
            "doubt": label.doubt,
            "kept": labelled.is_kept(label),
            "decision": labelled.decisions.get(label.pose),
        }

    def named(request: web.Request) -> PoseLabel:
        if request.match_info["pose"] not in labels:
            raise web.HTTPNotFound(text="The recording has no such pose.")
        return labels[request.match_info["pose"]]

    async def poses(request: web.Request) -> web.Response:
        worst_first = sorted(labelled.labels, key=lambda label: (not label.doubt, label.quality))
        name = labelled.recording.name
        return web.json_response(
            {"name": name, "frames": frame_count, "poses": list(map(described, worst_first))}
        )

    async def picture(request: web.Request) -> web.Response:
        frame, side_px = int(request.match_info["frame"]) % frame_count, _SIDES_PX[request.match_info["size"]]
        try:
            drawn = await asyncio.to_thread(
                draw_label, labelled, named(request), frame, side_px, "plain" not in request.query
            )
        except InputError as error:
            raise web.HTTPNotFound(text=str(error)) from error
        return web.Response(body=cv2.imencode(".jpg", drawn)[1].tobytes(), content_type="image/jpeg")

    async def decide(request: web.Request) -> web.Response:
        label = named(request)
        decision: Any = request.match_info["decision"]
        if decision == "kept" and not label.found:
            raise web.HTTPConflict(text="No object was found in this pose, so there is nothing to keep.")

        async def save() -> None:
            async with saving:
                await asyncio.to_thread(save_decision, labelled.recording, label.pose, decision)
                labelled.decisions[label.pose] = decision

        try:
            await asyncio.shield(save())
        except (OSError, InputError) as error:
            raise web.HTTPInternalServerError(text=f"Not saved: {error}") from error
        return web.json_response(described(label))

    routes = [
        web.get("/poses", poses),
        web.get(r"/poses/{pose}/{frame:[0-9]{1,3}}/{size:small|large}.jpg", picture),
        web.post(f"/poses/{{pose}}/{{decision:{'|'.join(get_args(Decision))}}}", decide),
    ]
    return PageServer(Path(__file__).with_name("page"), routes, port=port)
