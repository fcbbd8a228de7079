"""Finds the source of 2,000 noisy copies among 200,000 vectors. It needs no download."""

import time

import numpy as np

import nearwise as nw

rng = np.random.default_rng(0)
vectors = rng.standard_normal((200_000, 96), dtype=np.float32)
sources = rng.choice(len(vectors), 2000, replace=False)
copies = vectors[sources] + 0.7 * rng.standard_normal((2000, 96), dtype=np.float32)

start = time.perf_counter()
index = nw.BruteForce(vectors)
built = time.perf_counter()
distances, indices = index.query(copies, k=5)
answered = time.perf_counter()

nw.show_config()
print(f"\n{index}\nbuilt in {built - start:.3f} s; {len(copies):,} exact searches took {answered - built:.3f} s")
print(f"the first copy, of row {sources[0]}, is nearest to rows {indices[0]}, at {distances[0].round(2)}")
print(f"{np.count_nonzero(indices[:, 0] == sources):,} of {len(copies):,} copies have their source as nearest row")
