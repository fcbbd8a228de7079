"""Reduces a photograph to a few colours, and saves it: ``python quantise_colours.py [photograph] [colours]``.

Needs matplotlib, whose sample portrait is the default.
"""

import sys
import time

import numpy as np
from matplotlib import cbook
from PIL import Image

import nearwise as nw

source = sys.argv[1] if len(sys.argv) > 1 else cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
colours = int(sys.argv[2]) if len(sys.argv) > 2 else 16
photograph = np.asarray(Image.open(source).convert("RGB"))
pixels = photograph.reshape(-1, 3)  # uint8, which is clustered as it is

start = time.perf_counter()
model = nw.KMeans(colours, random_state=0).fit(pixels)
seconds = time.perf_counter() - start

palette = model.cluster_centers_.round().astype(np.uint8)
Image.fromarray(palette[model.labels_].reshape(photograph.shape)).save("quantised.png")
error = np.sqrt(model.inertia_ / pixels.size)
print(
    f"{len(pixels):,} pixels in {colours} colours, {error:.0f} levels off on average, in {seconds:.3f} s: quantised.png"
)
