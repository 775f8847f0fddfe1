"""The finder, which says where an object may be: a boosted cascade, then a closer look at what passes it."""
