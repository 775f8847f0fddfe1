"""From one box in a video's first frame to a box in the others. `track` puts the parts together."""
