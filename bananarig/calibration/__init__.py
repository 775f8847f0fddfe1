"""From pixels to millimetres: the printed board, the fit of lens and work plane, and its use."""
