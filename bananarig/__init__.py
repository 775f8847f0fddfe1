"""Teach a computer an object in a minute.

model = bananarig.learn(["recordings/can"])
for found in model.detect(bgr_image):
    print(found.name, found.score, found.box)
"""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `--help` need not load NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
