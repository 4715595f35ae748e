"""GridWorld.

- The map: `map`, with `text` to read and write one and `obstacles` to generate one.
- The rules: `rules` computes them as tables, and `ground_truth` solves them.
- The classes: `base` (the constructor), then `single` or `numpy_vector`.
  `gym_vector` and `simulator` run single environments in parallel.
"""
