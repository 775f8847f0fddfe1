"""The page on which a person keeps or rejects the labels of a recording."""
