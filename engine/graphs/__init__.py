"""Landmark graphs labelled with banana wavelets: learning them and matching them (paper §4 to §6)."""
