"""The mask of an object that stands still: from a rig's frames (`matting`), or before a cloth (`cloth`)."""
