"""Atari, frame replay and Taxi's masks, beside their peers: hatch run bench:larger.

A ratio is the median, over rounds in which the two take turns, of the other's time over ours.
"""

import argparse
import statistics
import time

import ale_py
import envpool
import gymnasium as gym
import numpy as np
import psutil
import torch
from stable_baselines3.common.buffers import ReplayBuffer as TheirBuffer

from rl_mind import FrameStackBuffer, RolloutCollector, VecEnv
from rl_mind.actors import RandomActor

gym.register_envs(ale_py)
COPIES = 8


def compare(work, peer, ours, theirs, rounds):
    """Print a row. Each of the two functions makes some calls, and returns how many."""

    def seconds(run):
        began = time.perf_counter()
        calls = run()
        return (time.perf_counter() - began) / calls

    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds + 1)][1:]
    own = statistics.median(mine for mine, _ in pairs)
    ratio = statistics.median(other / mine for mine, other in pairs)
    times = [f"{x * 1e6:,.0f} µs" for x in (own, own * ratio)]
    print(f"| {work} | {times[0]} | {peer} | {times[1]} | {ratio:.2f}× |", flush=True)


def stepping(env, choices, convert):
    actions = list(
        map(convert, np.random.default_rng(0).integers(choices, size=(50, env.num_envs)))
    )
    env.reset()
    return lambda: sum(env.step(batch) is not None for batch in actions)


def native(rounds):
    makers = {
        "ale-py": lambda: gym.make_vec("ALE/Pong-v5", COPIES),
        "EnvPool": lambda: envpool.make_gymnasium("Pong-v5", num_envs=COPIES),
    }
    for name, make in makers.items():
        envs = make()  # One for both sides: two of them differ by more than the overhead.
        with VecEnv.from_vector(envs, same_step_reset=True, keep_dtype=True) as env:
            ours, theirs = stepping(env, 6, torch.from_numpy), stepping(envs, 6, np.asarray)
            compare(
                f"`step`, {COPIES} Pong environments of {name}",
                f"{name} alone",
                ours,
                theirs,
                rounds,
            )


class MaskInObservation(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        mask = gym.spaces.MultiBinary(6)
        self.observation_space = gym.spaces.Dict(state=env.observation_space, mask=mask)

    def observation(self, state):
        return {"state": state, "mask": self.unwrapped.action_mask(state)}


def masks(rounds):
    ours = stepping(
        VecEnv("Taxi-v4", 256, 0, True).observe_info("action_mask"), 6, torch.from_numpy
    )
    for peer, wrappers in (("a wrapper", [MaskInObservation]), ("(no mask)", [])):
        theirs = stepping(VecEnv("Taxi-v4", 256, 0, True, wrappers), 6, torch.from_numpy)
        compare("`step`, 256 Taxi environments with `observe_info`", peer, ours, theirs, rounds)


def pong_rollouts(steps):
    envs = gym.make_vec("ALE/Pong-v5", COPIES)
    with VecEnv.from_vector(envs, seed=0, same_step_reset=True, keep_dtype=True) as env:
        collector = RolloutCollector(env, RandomActor(env.action_space))
        return env, [collector.collect(50) for _ in range(steps // (50 * COPIES))]


def replay(rounds, capacity):
    env, rollouts = pong_rollouts(capacity)
    ours = FrameStackBuffer(capacity, 4)
    for rollout in rollouts:
        ours.add(rollout)
    for peer, saving in (("Stable-Baselines3", False), ("with `optimize_memory_usage`", True)):
        options = {"optimize_memory_usage": saving, "handle_timeout_termination": False}
        theirs = TheirBuffer(
            capacity, env.observation_space, env.action_space, "cpu", COPIES, **options
        )
        for step in (rollout[row] for rollout in rollouts for row in range(len(rollout))):
            fields = step.obs, step.next_obs, step.action.value, step.reward, step.terminated
            theirs.add(*(field.numpy() for field in fields), [])
        for size in (32, 256):
            mine, other = (sampling(buffer, size) for buffer in (ours, theirs))
            compare(f"`FrameStackBuffer`, a batch of {size}", peer, mine, other, rounds)


def sampling(buffer, size):
    return lambda: sum(buffer.sample(size) is not None for _ in range(20))


def memory(capacity):
    """The same real steps again and again, each time as if after a fresh start."""
    _, rollouts = pong_rollouts(4000)
    before, buffer = psutil.Process().memory_info().rss, FrameStackBuffer(capacity, 4)
    while len(buffer) < capacity:
        for rollout in rollouts:
            buffer.add(rollout)
    grown = psutil.Process().memory_info().rss - before
    whole = capacity * 2 * rollouts[0].obs[0, 0].nbytes
    print(
        f"\n{capacity:,} steps: {grown / 1e9:.2f} GB, against {whole / 1e9:.1f} GB of whole stacks"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it works")
    quick = parser.parse_args().quick
    torch.set_num_threads(1)
    rounds = 1 if quick else 31
    print("| Work | rl-mind | Against | Its time | Ratio |\n|---|--:|---|--:|--:|")
    native(rounds)
    masks(rounds)
    replay(rounds, 400 if quick else 20_000)
    memory(4000 if quick else 1_000_000)


if __name__ == "__main__":
    main()
