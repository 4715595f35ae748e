"""SARSA (Rummery and Niranjan, 1994), also in its expected form and with eligibility traces.

Q-learning values the next state by its best action. SARSA values it by the action that is really
taken there, random ones included, and so learns to keep away from the cliff's edge.
"""

from dataclasses import dataclass

from torch import Tensor

from rl_mind.actors import EpsilonGreedy, QTables
from rl_mind.collectors import SarsaCollector, SarsaTransitions
from rl_mind.env import VecEnv
from rl_mind.experiment import EnvConfig, RunResult, Setup, main, make_tabular_env


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig):
    """Train tabular SARSA. Each field is a flag."""

    algorithm = "sarsa"
    env: str = "CliffWalking-v1"  # A Gymnasium id, with discrete observations.
    steps: int = 24_000
    num_envs: int = 1  # Several share the table, and an entry moves by the mean of its updates.
    eval_every: int = 2000
    lr: float = 0.2  # How far a value moves towards its target. The book has 0.5.
    gamma: float = 1.0  # The discount.
    epsilon: float = 0.1  # The share of random actions.
    expected: bool = False  # Average over the next actions, in place of the one that is taken.
    lam: float = 0.0  # The λ of SARSA(λ): how far back along the episode an error reaches.


def td_target(q: QTables, step: SarsaTransitions, gamma: float) -> Tensor:
    """`y = r + γ Q(s', a')` `[N]`, where `a'` is `step.next_action.value`, and `q[s, a]` is `Q`.

    `y = r` where `step.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    return step.reward + gamma * q[step.next_obs, step.next_action.value] * ~step.terminated


def expected_target(q: QTables, step: SarsaTransitions, gamma: float, epsilon: float) -> Tensor:
    """`y = r + γ Σ_a' π(a' | s') Q(s', a')` `[N]`, where `π` is ε-greedy, and `q[s]` is `Q(s, ·)`.

    `y = r` where `step.terminated`.
    """
    values = q[step.next_obs]
    next_value = (1 - epsilon) * values.amax(-1) + epsilon * values.mean(-1)
    return step.reward + gamma * next_value * ~step.terminated


def trace_update(traces: QTables, step: SarsaTransitions, decay: float) -> None:
    """Multiply all of `traces.values` by `decay = γλ`, then set the trace of `(s, a)` to 1.

    These are replacing traces. `traces[s, a]` `[N]` has an entry for each environment.
    """
    traces.values.mul_(decay)
    traces[step.obs, step.action.value] = 1.0


make_env = make_tabular_env  # It adds a time limit, if the environment has none.


def make_actor(config: Config, env: VecEnv) -> QTables:
    return QTables(1, env.n_states, env.n_actions)


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="discrete", actions="discrete")
    env = setup.env
    q, traces = make_actor(config, env), QTables(env.num_envs, env.n_states, env.n_actions)
    collector = SarsaCollector(env, EpsilonGreedy(q, config.epsilon, env.n_actions))

    with setup.run(q, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            step = collector.collect(1)
            if config.expected:
                target = expected_target(q, step, config.gamma, config.epsilon)
            else:
                target = td_target(q, step, config.gamma)
            error = target - q[step.obs, step.action.value]
            # With λ = 0 only this step has a trace, which gives plain SARSA.
            trace_update(traces, step, config.gamma * config.lam)
            visitors = traces.values.count_nonzero(0).clamp(min=1)
            q.values.add_(config.lr * (error[:, None, None] * traces.values).sum(0) / visitors)
            traces.values[step.done] = 0  # No error reaches back into an earlier episode.
            run.log(error=error.abs().mean())
    return run.finish()


if __name__ == "__main__":
    main(train, Config)
