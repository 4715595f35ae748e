"""GridWorld's speed as ratios to peers in the same run, its memory, and the cost of a large map.

Times are processor time on one core: the best of several interleaved rounds.
"""

import argparse
import gc
import sys
import time
import tracemalloc

import gymnasium as gym
import numpy as np

from rl_mind.envs import GridWorldEnv, VectorGridWorldEnv, random_obstacles

# The goal is so far away that no copy ends while it is being timed.
OPEN_FIELD = {"h": 100, "w": 100, "n_colors": 4, "pos_agent": (70, 70), "seed": 0}


def seconds_per_step(workloads, rounds):
    """Time each `(env, actions)` in turn; return the best round of each."""
    best = [float("inf")] * len(workloads)
    for _ in range(rounds):
        for i, (env, actions) in enumerate(workloads):
            env.reset(seed=0)
            step, start = env.step, time.process_time()
            for action in actions:
                step(action)
            best[i] = min(best[i], (time.process_time() - start) / len(actions))
    return best


def single_step(generator, rounds):
    ours = GridWorldEnv(**OPEN_FIELD), list(generator.integers(0, 4, 3000))
    # Going up keeps to FrozenLake's top row, which has no hole: neither side pays for a reset.
    peer = gym.make("FrozenLake-v1").unwrapped, list(np.full(3000, 3))
    return seconds_per_step([ours, peer], 4 * rounds)


def numpy_vector(generator, rounds):
    env = VectorGridWorldEnv(n_envs=4096, **OPEN_FIELD)
    peer = gym.make_vec("CartPole-v1", 4096, vectorization_mode="vector_entry_point")
    actions = generator.integers(0, 4, (100, 4096))
    times = seconds_per_step([(env, actions), (peer, actions % 2)], 2 * rounds)
    if env.done.any():
        raise RuntimeError("some copies ended, so fewer than 4,096 were live")
    return times


def batched_mnist(generator, rounds):
    batched, sync = (
        gym.make_vec("GridWorld-MNIST-v0", 1024, vectorization_mode=mode, n_colors=4)
        for mode in ("vector_entry_point", "sync")
    )
    # The batch plays long enough to pay for every block of random numbers that it draws ahead.
    actions = generator.integers(0, 4, (512, 1024))
    return seconds_per_step([(batched, actions), (sync, actions[:30])], rounds)


def megabytes_held(make):
    gc.collect()
    tracemalloc.start()
    env = make()
    env.reset(seed=0)
    env.step(env.action_space.sample())
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / 1e6


def memory(side):
    """Print what a further copy costs on a small map and a large one; yield what fails."""
    makers = {
        "`VectorGridWorldEnv`": (4096, lambda n, **map_: VectorGridWorldEnv(n_envs=n, **map_)),
        "`make_vec`": (1024, lambda n, **map_: gym.make_vec("GridWorld-OneHot-v0", n, **map_)),
        "`make_vec`, sync": (
            32,
            lambda n, **map_: gym.make_vec("GridWorld-OneHot-v0", n, "sync", **map_),
        ),
    }
    print(f"\n| Memory | One environment, {side}×{side} | Each extra one | Each extra one, 10×10 |")
    print("|---|--:|--:|--:|")
    for name, (n, make) in makers.items():
        make(1)  # Caches that the process fills once are not the copies' cost.
        (one, many), (small_one, small_many) = (
            [megabytes_held(lambda: make(k, h=s, w=s, n_colors=4)) for k in (1, n)]  # noqa: B023
            for s in (side, 10)
        )
        large, small = (many - one) / (n - 1) * 1e6, (small_many - small_one) / (n - 1) * 1e6
        print(f"| {name} | {one:.1f} MB | {large:,.0f} B | {small:,.0f} B |")
        if large >= 1.5 * small:
            yield f"{name}: a further copy's memory grows with the map"


def timed(function):
    start = time.process_time()
    result = function()
    return result, time.process_time() - start


def large_map():
    """Print how long a million cells take; yield what fails."""
    mask, drawing = timed(lambda: random_obstacles(1000, 1000, 0.25, seed=0))
    _, building = timed(lambda: GridWorldEnv(1000, 1000, mask, n_colors=4, seed=0).reset())
    start = time.process_time()
    try:
        GridWorldEnv(100_000, 100_000)
    except ValueError:
        refusing = time.process_time() - start
    print("\n| Large maps | Time |\n|---|--:|")
    print(f"| Drawing 25% obstacles on 1000×1000 with `random_obstacles` | {drawing:.2f} s |")
    print(f"| Building that map, with the reachability check | {building:.2f} s |")
    print(f"| Refusing a 100,000×100,000 map | {refusing * 1e6:.0f} µs |")
    if building >= 1.5:
        yield f"The 1000×1000 map took {building:.2f} s to build, over 1.5 s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, a smaller memory test")
    quick = parser.parse_args().quick
    failed = []
    print("| One step of | rl-mind | Against | Its time | Ratio |\n|---|--:|---|--:|--:|")
    for name, rival, floor, compare in [
        ("`GridWorldEnv`", "unwrapped FrozenLake-v1", 4, single_step),
        ("`VectorGridWorldEnv`, 4,096 environments", "Gymnasium's NumPy CartPole", 3, numpy_vector),
        ("Batched MNIST, 1,024 environments", "its `SyncVectorEnv` form", 15, batched_mnist),
    ]:
        ours, peer = compare(np.random.default_rng(0), 2 if quick else 7)
        ratio = peer / ours
        print(f"| {name} | {ours * 1e6:,.1f} µs | {rival} | {peer * 1e6:,.1f} µs | {ratio:.1f}× |")
        if ratio < floor:
            failed.append(f"{name}: {ratio:.2f}× as fast as {rival}, under {floor}×")
    failed += [*memory(200 if quick else 1000), *large_map()]
    if failed:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()
