"""Deep recurrent Q-learning (Hausknecht and Stone, 2015): double DQN with an LSTM.

The buffer gives windows of consecutive steps. As in R2D2 (Kapturowski et al., 2019), each is
replayed from the state stored with it, which older weights made, after a few steps of burn-in to
refresh that state. Since the steps are in order, the targets can be λ-returns.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, RecurrentActor, TensorStruct
from rl_mind.data import RecurrentRollout, SequenceBuffer, Sequences
from rl_mind.env import VecEnv
from rl_mind.examples.scenarios import TaskConfig, make_env, path_scores
from rl_mind.experiment import Count, Index, RunResult, Setup, Share, UsageError, main
from rl_mind.nn import RNNState, rnn_step, soft_update, unroll, zero_state
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(TaskConfig):
    """Train a recurrent Q-network. The larger scenarios have more steps by default."""

    algorithm = "drqn"
    steps: int = 20_480
    num_envs: int = 32
    eval_every: int = 4096
    eval_episodes: int = 100
    rollout_steps: int = 8  # Steps of each parallel environment between rounds of updates.
    updates: int = 4  # Gradient steps in each round.
    warmup: int = 2048  # Steps before the first update.
    buffer_size: Count = 50_000  # How many of the latest steps to keep.
    batch_size: int = 32  # Windows in each gradient step.
    window: Count = 16  # Steps to learn from in a window. Gradients reach no further back.
    burn_in: Index = 2  # Steps replayed before each window, only to refresh the stored state.
    features: int = 32  # The width of an encoded observation.
    hidden: int = 64  # The width of the LSTM.
    lr: float = 3e-3  # The first learning rate. It falls linearly to zero.
    gamma: float = 0.9  # The discount.
    lam: float = 0.8  # From one-step targets (0) to whole returns (1), exploring actions included.
    tau: float = 0.05  # How far the target network moves at each gradient step.
    final_epsilon: float = 0.05  # The share of random actions falls from 1 to this.
    exploration: Share = 0.3  # The share of the run over which it falls.
    max_grad_norm: float = 0.5  # Longer gradients are shortened to this.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < (needed := self.num_envs * (self.burn_in + self.window)):
            raise UsageError(
                f"--buffer-size must be {needed} or more, to hold a window of each "
                f"environment; got {self.buffer_size}."
            )


@dataclass(frozen=True)
class Memory(TensorStruct):
    """What the agent carries from one step to the next."""

    rnn: RNNState  # The LSTM's state.
    action: Tensor  # Its last action, one-hot `[B, n_actions]`. All zeros as an episode starts.


Steps = RecurrentRollout[Action, Memory]


class QNetwork(RecurrentActor[Action, Memory]):
    """An encoder, an LSTM and a duelling head."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        inputs, width, n_actions = env.observation_dim, config.features, env.n_actions
        self.n_actions, self.epsilon = n_actions, 1.0
        self.encoder = nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU())
        # No episode ends inside a window, so torch can run all its steps in one fused call.
        self.rnn = nn.LSTM(width + n_actions, config.hidden)
        self.value = nn.Linear(config.hidden, 1)
        self.advantage = nn.Linear(config.hidden, n_actions)

    def initial_state(self, batch_size: int) -> Memory:
        rnn = zero_state(self.rnn, batch_size)
        return Memory(rnn, rnn.hidden.new_zeros(batch_size, self.n_actions))

    def forward(self, obs: Tensor, state: Memory) -> tuple[Action, Memory]:
        # It explores by itself, not through a wrapper, so that it remembers what it really did.
        best, state = self.act(obs, state)
        explores = torch.rand(len(best), device=best.device) < self.epsilon
        choice = torch.where(explores, torch.randint_like(best, self.n_actions), best)
        return Action(choice), Memory(state.rnn, self.one_hot(choice))

    def act(self, obs: Tensor, state: Memory) -> tuple[Tensor, Memory]:
        summary, rnn = rnn_step(self.rnn, self.inputs(obs, state.action), state.rnn)
        best = self.advantage(summary).argmax(-1)
        return best, Memory(rnn, self.one_hot(best))

    def one_hot(self, choice: Tensor) -> Tensor:
        return nn.functional.one_hot(choice, self.n_actions).float()

    def inputs(self, obs: Tensor, last_action: Tensor) -> Tensor:
        # Scaled up, or the encoder's many features drown it, and counting steps is learnt late.
        return torch.cat([self.encoder(obs), 3 * last_action], dim=-1)

    def replay(self, windows: Sequences[Steps]) -> Tensor:
        """Q-values `[window + 1, N, n_actions]`: at each step past the burn-in, and one more."""
        before, steps = windows.steps[: windows.burn_in], windows.steps[windows.burn_in :]
        rnn = windows.steps.state.rnn[0]
        if windows.burn_in:
            with torch.no_grad():
                # Rows from before the episode began are padding: forget them.
                padding = ~windows.valid[: windows.burn_in]
                inputs = self.inputs(before.obs, before.state.action)
                _, rnn = unroll(self.rnn, inputs, rnn, done=padding)
        obs = torch.cat([steps.obs[:1], steps.next_obs])
        last_action = torch.cat([steps.state.action[:1], self.one_hot(steps.action.value)])
        summary, _ = unroll(self.rnn, self.inputs(obs, last_action), rnn)
        advantage = self.advantage(summary)
        q_values: Tensor = self.value(summary) + advantage - advantage.mean(-1, keepdim=True)
        return q_values


@torch.no_grad()
def td_target(
    windows: Sequences[Steps], q_values: Tensor, target: QNetwork, config: Config
) -> Tensor:
    """The λ-returns `y = V(s) + A` `[window, N]` of the steps past the burn-in, with `A` by `gae`.

    `V(s) = Q'(s, argmax_a Q(s, a))`, as in double Q-learning. `Q` is `q_values` and `Q'` is
    `target.replay(windows)`, both `[window + 1, N, n_actions]`: row `t + 1` is step `t`'s `s'`.
    Where padding follows a step, as `windows.mask` tells, bootstrap as at a time limit.
    """
    steps, mask = windows.steps[windows.burn_in :], windows.mask[windows.burn_in :]
    best = q_values.argmax(-1, keepdim=True)
    values = target.replay(windows).gather(-1, best).squeeze(-1)
    value, next_value = values[:-1], values[1:]
    ends = steps.terminated, ~mask.roll(-1, dims=0)
    return value + gae(steps.reward, value, next_value, *ends, config.gamma, config.lam)


def q_loss(windows: Sequences[Steps], q_values: Tensor, returns: Tensor) -> Tensor:
    """The mean of `(Q(s, a) - y)²`, over the steps where `windows.mask` is true.

    `a` is `windows.steps.action.value`. It and the mask begin with `windows.burn_in` rows that
    `q_values` and `returns` lack, and `q_values` ends with one row more.
    """
    steps, mask = windows.steps[windows.burn_in :], windows.mask[windows.burn_in :]
    taken = q_values[:-1].gather(-1, steps.action.value[..., None]).squeeze(-1)
    return (taken - returns)[mask].square().mean()


make_actor = QNetwork  # `rl-mind play` builds the network under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, make_env, observations="vector", actions="discrete")
    net = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    target = copy.deepcopy(net)
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, config.lr, eps=1e-5, fused=True)
    collector = RolloutCollector(setup.env, net)
    buffer = SequenceBuffer[Steps](config.buffer_size, config.window, config.burn_in)

    def update(windows: Sequences[Steps]) -> None:
        q_values = net.replay(windows)
        loss = q_loss(windows, q_values, td_target(windows, q_values, target, config))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, config.max_grad_norm)
        optimizer.step()
        soft_update(net, target, config.tau)
        run.log(loss=loss, epsilon=net.epsilon)

    with setup.run(net, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            progress = run.steps / config.steps
            optimizer.param_groups[0]["lr"] = config.lr * (1 - progress)
            falling = 1 - progress / config.exploration if progress < config.exploration else 0
            net.epsilon = max(falling, config.final_epsilon)
            buffer.add(collector.collect(config.rollout_steps))
            for _ in range(config.updates if run.steps >= config.warmup else 0):
                update(buffer.sample(config.batch_size))
    return run.finish(test_env=None, **path_scores(run.best_actor, config))


if __name__ == "__main__":
    main(train, Config)
