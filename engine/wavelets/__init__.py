"""Banana wavelets: the plant, its space and an image's responses (paper §2 and §3)."""
