"""Algorithms, one file each: `rl-mind train NAME` runs one, and `rl-mind copy NAME` gives you it.

Their flags, `Config`, `train`, `make_env` and `make_actor` stay from release to release. The rest
of each file is there to be read, and may change.
"""
