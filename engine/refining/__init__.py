"""The last stage: position, roll and scale to a fraction of a pixel, by least squares on edges."""
