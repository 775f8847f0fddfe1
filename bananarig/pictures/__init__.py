"""Pictures of labels, wavelets, graphs and detections, as BGR arrays."""
