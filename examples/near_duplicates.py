"""Finds near-duplicates among embeddings, and keeps the first of each. Put your own array in place of these."""

import time

import numpy as np

import nearwise as nw

rng = np.random.default_rng(0)
topics = rng.standard_normal((200, 384), np.float32)
embeddings = topics[rng.integers(0, len(topics), 20_000)] + rng.standard_normal((20_000, 384), np.float32)
planted = np.sort(rng.permutation(len(embeddings))[:1000].reshape(500, 2), axis=1)
embeddings[planted[:, 1]] = embeddings[planted[:, 0]] + 0.3 * rng.standard_normal((500, 384), np.float32)

start = time.perf_counter()
pairs = nw.Index(embeddings, metric="cosine").query_pairs(0.05)  # a cosine similarity of at least 0.95
seconds = time.perf_counter() - start

kept = np.delete(embeddings, pairs[:, 1], axis=0)
right = len({*map(tuple, pairs.tolist())} & {*map(tuple, planted.tolist())})
print(f"found {right} of the {len(planted)} planted pairs, and {len(pairs) - right} others, in {seconds:.2f} s")
print(f"kept {len(kept):,} of {len(embeddings):,} embeddings")
