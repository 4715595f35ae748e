"""The textbook's experiments against hand-written NumPy: python -m tests.benchmarks.course.

Our side is the code of the tutorial itself. Both sides have a row for each run, and break ties at
random. They take turns, and the ratio is the median of those of the turns, in CPU time.
"""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from gymnasium.vector import AutoresetMode

from rl_mind.batched import make_simulator

TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/tabular_control.ipynb"


def tutorial():
    """The names that the tutorial's cells of these ids define."""
    names = {}
    for cell in json.loads(TUTORIAL.read_text("utf-8"))["cells"]:
        if cell["id"] in ("imports", "testbed", "cliff"):
            exec("".join(cell["source"]), names)
    return names


def epsilon_greedy(values, epsilon, rng):
    is_best = values == values.max(1, keepdims=True)
    best = (is_best * rng.random(values.shape)).argmax(1)
    explores = rng.random(len(values)) < epsilon
    return np.where(explores, rng.integers(values.shape[1], size=len(values)), best)


def numpy_testbed(epsilon, runs, steps=1000):
    rng, rows = np.random.default_rng(0), np.arange(runs)
    means = rng.normal(size=(runs, 10))
    q, counts = np.zeros((2, runs, 10))
    rewards, arms = np.zeros((steps, runs)), np.zeros((steps, runs), int)
    for step in range(steps):
        arms[step] = arm = epsilon_greedy(q, epsilon, rng)
        rewards[step] = reward = means[rows, arm] + rng.normal(size=runs)
        counts[rows, arm] += 1
        q[rows, arm] += (reward - q[rows, arm]) / counts[rows, arm]
    return rewards.T, (arms == means.argmax(1)).T


def cliff_by_hand(runs):
    """The first states, and a function from states and actions to the next, rewards and ends."""
    start, goal = 36, 47
    row, column = np.divmod(np.arange(48)[:, None], 12)
    ahead = (row + np.array([-1, 0, 1, 0])).clip(0, 3) * 12
    ahead += (column + np.array([0, 1, 0, -1])).clip(0, 11)
    falls = (ahead > start) & (ahead < goal)
    successors, rewards = np.where(falls, start, ahead), np.where(falls, -100.0, -1.0)

    def move(state, action):
        reached = successors[state, action]
        done = reached == goal
        return np.where(done, start, reached), rewards[state, action], done

    return np.full(runs, start), move


def cliff_by_simulator(runs):
    """The same from our simulator, to show how much of the time is torch's and the collector's."""
    simulator = make_simulator("CliffWalking-v1", runs, AutoresetMode.SAME_STEP)

    def move(state, action):
        state, _, reward, done, _ = simulator.advance(action)
        return state, reward, done

    return simulator.reset(seed=0)[0], move


def numpy_cliff(sarsa, runs, episodes=500, epsilon=0.1, lr=0.5, world=cliff_by_hand):
    rng, rows, q = np.random.default_rng(0), np.arange(runs), np.zeros((runs, 48, 4))
    returns, episode = np.zeros((runs, episodes + 1)), np.zeros(runs, int)  # One spare column.
    state, move = world(runs)
    action = epsilon_greedy(q[rows, state], epsilon, rng)
    while episode.min() < episodes:
        taken = rows, state, action
        state, reward, done = move(state, action)
        if sarsa:
            action = epsilon_greedy(q[rows, state], epsilon, rng)
        next_value = q[rows, state, action] if sarsa else q[rows, state].max(1)
        q[taken] += lr * (reward + next_value * ~done - q[taken])
        if not sarsa:
            action = epsilon_greedy(q[rows, state], epsilon, rng)
        returns[rows, episode] += reward
        episode = np.minimum(episode + done, episodes)
    return returns[:, :episodes], q


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    turns, ours = parser.parse_args().turns, tutorial()
    mixed = partial(numpy_cliff, world=cliff_by_simulator)
    cases = {
        "testbed, 2,000 runs of 1,000 steps": (ours["testbed"], numpy_testbed, (0.1, 2000)),
        "cliff, SARSA, 100 runs of 500 episodes": (ours["cliff"], numpy_cliff, (True, 100)),
        "cliff, Q-learning, the same": (ours["cliff"], numpy_cliff, (False, 100)),
        "cliff, SARSA in NumPy on our simulator": (mixed, numpy_cliff, (True, 100)),
    }
    print("| Experiment | rl-mind | NumPy | Ratio | Final rewards |\n|---|--:|--:|--:|--:|")
    for name, (*functions, arguments) in cases.items():
        times, finals = ([], []), [0.0, 0.0]
        for _ in range(turns):
            for side, function in enumerate(functions):
                began = time.process_time()
                rewards, _ = function(*arguments)
                times[side].append(time.process_time() - began)
                finals[side] = rewards[:, -100:].mean()  # It shows that both do the same work.
        ratio = statistics.median(a / b for a, b in zip(*times, strict=True))
        seconds = " | ".join(f"{statistics.median(each):.2f} s" for each in times)
        print(f"| {name} | {seconds} | {ratio:.2f} | {finals[0]:.2f}, {finals[1]:.2f} |")


if __name__ == "__main__":
    main()
