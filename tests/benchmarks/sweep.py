"""A sweep on two cores against the same sweep on one: python -m tests.benchmarks.sweep.

Both times are those of the whole call, so the second includes starting and ending its workers.
"""

import argparse
import tempfile
import time

import torch

from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, sweep
from rl_mind.nn import build_mlp, soft_update


class Greedy(Actor):
    def __init__(self):
        super().__init__()
        self.q = build_mlp([4, 64, 64, 2])

    def forward(self, obs):
        return Action(self.q(obs).argmax(-1))


def train(config, seed):
    """DQN on CartPole."""
    actor, target = Greedy(), Greedy()
    optimizer = torch.optim.Adam(actor.parameters(), config["lr"])
    env = VecEnv("CartPole-v1", 1, seed=derive_seed(seed, "train"), same_step_reset=True)
    collector = TransitionCollector(env, EpsilonGreedy(actor, 0.1, 2))
    evaluator = Evaluator(VecEnv("CartPole-v1", 5, derive_seed(seed, "eval")), config["steps"] // 5)
    buffer = ReplayBuffer(config["steps"])
    while collector.steps < config["steps"]:
        buffer.add(collector.collect(1))
        batch = buffer.sample(64)
        with torch.no_grad():
            goal = batch.reward + 0.99 * ~batch.terminated * target.q(batch.next_obs).amax(-1)
        q = actor.q(batch.obs).gather(1, batch.action.value[:, None])[:, 0]
        optimizer.zero_grad()
        (q - goal).square().mean().backward()
        optimizer.step()
        soft_update(actor, target, 0.01)
        evaluator.run_if_needed(collector.steps, actor)
    return evaluator


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000, help="the length of each run")
    parser.add_argument("--quick", action="store_true", help="only check that it works")
    arguments = parser.parse_args()
    steps, seeds = (100, range(1)) if arguments.quick else (arguments.steps, range(3))
    configs = {f"lr={lr}": {"lr": lr, "steps": steps} for lr in (1e-3, 3e-4)}

    seconds, tables = {}, {}
    print("| `n_jobs` | Runs | Their times, summed | The whole sweep | Speed-up |")
    print("|--:|--:|--:|--:|--:|")
    for n_jobs in (1, 2):
        with tempfile.TemporaryDirectory() as directory:
            start = time.perf_counter()
            results = sweep(train, configs, seeds, directory, n_jobs=n_jobs)
            seconds[n_jobs] = time.perf_counter() - start
        if results.failures:
            raise SystemExit("A run failed.")
        runs = [run for runs in results.values() for run in runs]
        tables[n_jobs] = [[result.rewards.tolist() for result in run.history] for run in runs]
        training = sum(run.seconds for run in runs)
        print(
            f"| {n_jobs} | {len(runs)} | {training:.1f} s | {seconds[n_jobs]:.1f} s "
            f"| {seconds[1] / seconds[n_jobs]:.2f}× |"
        )
    if tables[1] != tables[2]:
        raise SystemExit("The results depend on n_jobs.")


if __name__ == "__main__":
    main()
