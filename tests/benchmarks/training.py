"""Whole training runs of the examples against Stable-Baselines3's, in CPU time on one thread.

Imports are left out on both sides. Our times include all that an example does around its training
(evaluations, a test on 100 episodes, the log, a checkpoint, a picture); theirs, only training.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from rl_mind.examples import ppo, sac


def zoo_ppo(steps):
    """rl-baselines3-zoo's settings for CartPole-v1, with Stable-Baselines3's networks."""
    return ppo.Config(
        steps=steps,
        num_envs=8,
        rollout_steps=32,
        batch_size=256,
        epochs=20,
        hidden=(64, 64),
        gamma=0.98,
        lam=0.8,
        lr=1e-3,
        clip=0.2,
        anneal_clip=True,
        entropy_bonus=0.0,
        max_grad_norm=0.5,
        reward_scale=1.0,
        normalize=False,
        eval_every=steps,
    )


def zoo_sac(steps):
    """The zoo's settings for Pendulum-v1: one gradient step of 256 rows for each step."""
    return sac.Config(
        steps=steps,
        num_envs=1,
        updates=1,
        warmup=100,
        capacity=1_000_000,
        batch_size=256,
        hidden=(256, 256),
        lr=1e-3,
        gamma=0.99,
        tau=0.005,
        temperature=1.0,
        eval_every=steps,
    )


def their_ppo(config):
    return PPO(
        "MlpPolicy",
        make_vec_env(config.env, config.num_envs, seed=config.seed),
        n_steps=config.rollout_steps,
        batch_size=config.batch_size,
        n_epochs=config.epochs,
        gamma=config.gamma,
        gae_lambda=config.lam,
        learning_rate=lambda remaining: config.lr * remaining,
        clip_range=lambda remaining: config.clip * remaining,
        ent_coef=config.entropy_bonus,
        max_grad_norm=config.max_grad_norm,
        policy_kwargs={"net_arch": list(config.hidden)},
        seed=config.seed,
        device="cpu",
    )


def their_sac(config):
    return SAC(
        "MlpPolicy",
        make_vec_env(config.env, config.num_envs, seed=config.seed),
        gradient_steps=config.updates,
        learning_starts=config.warmup,
        buffer_size=config.capacity,
        batch_size=config.batch_size,
        learning_rate=config.lr,
        gamma=config.gamma,
        tau=config.tau,
        ent_coef=f"auto_{config.temperature}",
        policy_kwargs={"net_arch": list(config.hidden)},
        seed=config.seed,
        device="cpu",
    )


def time_ours(example, config):
    """The CPU seconds of one run, and its mean return."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        result = example.train(dataclasses.replace(config, out=Path(folder), quiet=True))
        return time.process_time() - began, result.summary["mean_return"]


def time_theirs(build, config, episodes=10):
    began = time.process_time()
    model = build(config).learn(config.steps)
    seconds = time.process_time() - began
    env = make_vec_env(config.env, episodes, seed=config.seed + 1000)
    return seconds, evaluate_policy(model, env, episodes)[0]


def time_both(example, build, config, quick):
    """Our run before and after theirs, averaged, so that a drift in the machine's speed cancels."""
    before = time_ours(example, config)
    theirs = time_theirs(build, config, 1 if quick else 10)
    after = before if quick else time_ours(example, config)
    return ((before[0] + after[0]) / 2, after[1]), theirs


def show(run, ours, theirs):
    print(
        f"| {run} | {ours[0]:.1f} s | {ours[1]:.0f} | {theirs[0]:.1f} s | {theirs[1]:.0f} "
        f"| {theirs[0] / ours[0]:.2f}× |",
        flush=True,
    )


def compare_ppo(quick):
    config = zoo_ppo(2048 if quick else 100_000)
    ours, theirs = time_both(ppo, their_ppo, config, quick)
    show(f"PPO, CartPole, the zoo's settings, {config.steps:,} steps", ours, theirs)
    if quick:
        return
    # The time of a run that does not learn means nothing.
    if ours[1] < 475:
        sys.exit(f"PPO did not solve CartPole-v1: its return is {ours[1]:.0f}")


def compare_sac(quick):
    config = zoo_sac(150 if quick else 1500)
    run = f"SAC, Pendulum, the zoo's settings, first {config.steps:,} steps"
    show(run, *time_both(sac, their_sac, config, quick))


def main():
    comparisons = {"sac": compare_sac, "ppo": compare_ppo}  # Last, as its check may exit.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="runs too short to judge by")
    parser.add_argument("--only", choices=comparisons)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):  # The cores of a virtual machine differ in speed.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    # torch and Matplotlib import much of themselves on first use.
    time_ours(ppo, zoo_ppo(256))
    their_ppo(zoo_ppo(256)).learn(256)
    print("| Run | rl-mind | Its return | Stable-Baselines3 | Its return | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in [arguments.only] if arguments.only else comparisons:
        comparisons[name](arguments.quick)


if __name__ == "__main__":
    main()
