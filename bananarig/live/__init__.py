"""The live loop: frames in, tracked detections out, and a page to watch it."""
