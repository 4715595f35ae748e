"""Value iteration and policy iteration (Sutton and Barto, 2018, sections 4.3 and 4.4).

Both compute the best policy from the environment's model, without playing. Under a time limit the
best action depends on the time: a slow, safe way is best only while there are steps to spare. So
the tables have a row for each step of an episode, and the values after the last step are 0.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rl_mind.core import Action, RecurrentActor, TensorStruct
from rl_mind.env import VecEnv, state_index
from rl_mind.envs import TabularModel, tabular_model
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import (
    EnvConfig,
    RunResult,
    Setup,
    TrainingRun,
    UsageError,
    main,
    make_tabular_env,
)

Array = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Solve an environment by dynamic programming. Each field is a flag."""

    algorithm = "value_iteration"
    steps_label = "iterations"
    env: str = "FrozenLake-v1"  # One with a model, such as FrozenLake8x8-v1 or Blackjack-v1.
    steps: int = 1000  # The most iterations. It stops as soon as one changes no value.
    eval_every: int = 5  # Iterations between evaluations.
    eval_episodes: int = 500  # Episodes in each evaluation.
    method: Literal["value", "policy"] = "value"  # Value iteration, or policy iteration.
    gamma: float = 1.0  # The discount.


def q_target(model: TabularModel, next_values: Array, gamma: float) -> Array:
    """The backup `q(s, a) = Σ p(s', r | s, a) (r + γ v(s'))` `[S, A]`, where `v` is `[S]`.

    `model.probability`, `model.next_state` and `model.reward` list the outcomes, as `[S, A, K]`.
    """
    returns = model.reward + gamma * next_values[model.next_state]
    return np.asarray((model.probability * returns).sum(-1))


def policy_target(model: TabularModel, policy: Array, gamma: float) -> Array:
    """The values `[T + 1, S]` of the actions `policy` `[T, S]`, worked back from `v[T] = 0`.

    `v[t, s] = q(s, policy[t, s])`, where `q` is the backup of `v[t + 1]`.
    """
    values, states = np.zeros((len(policy) + 1, model.n_states)), np.arange(model.n_states)
    for t in reversed(range(len(policy))):
        values[t] = q_target(model, values[t + 1], gamma)[states, policy[t]]
    return values


@dataclass(frozen=True)
class Clock(TensorStruct):
    t: Tensor  # [N], the steps taken so far in each episode.


class Plan(RecurrentActor[Action, Clock]):
    """Takes the action `policy[t, s]`. All that it remembers is the time."""

    policy: Tensor

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        one: Any = env.make_copy()  # GridWorld may end episodes sooner, at its own max_steps.
        limit = min(one.spec.max_episode_steps or 0, getattr(one.unwrapped, "max_steps", 10**9))
        if not 0 < limit * env.n_states <= 10_000_000:
            raise UsageError("The tables would be too large. Give a short max_episode_steps.")
        self.space = env.observation_space
        self.register_buffer("policy", torch.zeros(limit, env.n_states, dtype=torch.long))

    def initial_state(self, batch_size: int) -> Clock:
        return Clock(torch.zeros(batch_size, dtype=torch.long))

    def forward(self, obs: Tensor, state: Clock) -> tuple[Action, Clock]:
        return Action(self.policy[state.t, state_index(obs, self.space)]), Clock(state.t + 1)


make_actor, make_env = Plan, make_tabular_env  # `rl-mind play` builds them under these names.


def train(config: Config) -> RunResult:
    env = Setup(config, make_env, observations="tabular", actions="discrete").env
    try:
        model = tabular_model(env.make_copy())
    except ValueError as error:
        raise UsageError(str(error)) from error
    plan, iterations, change = make_actor(config, env), 0, np.inf
    policy = np.zeros((len(plan.policy), model.n_states), np.int64)
    values = np.zeros((len(policy) + 1, model.n_states))
    # The last plan is the best, whatever luck an earlier one had in its evaluation.
    games = make_env(config, config.eval_episodes, "eval")
    evaluator: Evaluator[Action, Plan] = Evaluator(games, config.eval_every, score=lambda x: x.step)

    with TrainingRun(config.algorithm, config, evaluator, plan) as run:
        while run.running(iterations):  # It also evaluates and saves, when that is due.
            if change < 1e-10:
                run.stop()
                continue
            q = np.stack([q_target(model, later, config.gamma) for later in values[1:]])
            # An action that is as good stays. Or, with γ = 1, a plan would dawdle while it can.
            kept = np.take_along_axis(q, policy[..., None], -1)[..., 0]
            policy, before = np.where(q.max(-1) > kept + 1e-12, q.argmax(-1), policy), values
            values = np.concatenate([q.max(-1), values[-1:]])
            if config.method == "policy":  # Evaluate the policy in full, and not by one backup.
                values = policy_target(model, policy, config.gamma)
            plan.policy.copy_(torch.from_numpy(policy[:, : env.n_states]))
            iterations, change = iterations + 1, float(np.abs(values - before).max())
            run.log(change=change, start_value=model.start @ values[0])

    exact = model.start @ policy_target(model, plan.policy.numpy()[:, model.observed], 1.0)[0]
    return run.finish(make_env(config, 100, "test"), expected_return=round(float(exact), 6))


if __name__ == "__main__":
    main(train, Config)
