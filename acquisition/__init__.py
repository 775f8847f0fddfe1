"""Plans, running them, recordings, ground truth and data set formats."""
