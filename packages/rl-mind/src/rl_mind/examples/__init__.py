"""Algorithms, one file each: `rl-mind train NAME` runs one, and `rl-mind copy NAME` gives you it.

Their flags, `Config`, `train` and `make_actor` stay from release to release. The rest of each file
is there to be read, and may change.
"""
