"""The JSON that the live loop sends. docs/live-protocol.md is its contract."""

import json
import math
import time
from typing import Any

import numpy as np

from engine.detection import Detection
from rigs.zeromq.inbox import Frame

VERSION = 1
"""Rises only when a key is removed or changes its meaning."""
TOPIC = b"detections"

Json = dict[str, Any]


def pixels(values: Any) -> list[Any]:
    """Coordinates as lists, rounded far below what can be measured."""
    return np.round(np.asarray(values, np.float64), 2).tolist()


def describe_detection(found: Detection) -> Json:
    return {
        "name": found.name,
        "score": float(found.score),
        "box": pixels(found.box),
        "track": None,
        "center": pixels(found.center),
        "roll_deg": round(float(found.roll_deg), 2),
        "scale": round(float(found.scale), 4),
        "view": found.view and {key: float(value) for key, value in found.view._asdict().items()},
        "landmarks": [point if math.isfinite(sum(point)) else None for point in pixels(found.landmarks)],
    }


def describe_frame(frame: Frame, detections: list[Json]) -> Json:
    return {
        "version": VERSION,
        "camera": frame.camera,
        "source": frame.source,
        "frame": frame.number,
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "captured_at": frame.captured_at,
        "received_at": frame.received_at,
        "published_at": time.time(),
        "detections": detections,
    }


def encode(message: Json) -> bytes:
    return json.dumps(message, allow_nan=False).encode()
