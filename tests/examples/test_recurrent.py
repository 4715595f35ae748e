"""recurrent_ppo and drqn: their runs, their replays, and a task that needs memory."""

import dataclasses
import json
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

from rl_mind import checkpoint
from rl_mind.collectors import RolloutCollector
from rl_mind.data import SequenceBuffer
from rl_mind.examples import drqn, recurrent_ppo
from rl_mind.experiment import TrainingRun, UsageError, parse_flags

BRIEF = "--steps 512 --num-envs 8 --hidden 8 --features 8 --eval-every 256 --eval-episodes 4"
FLAGS = {
    recurrent_ppo: f"{BRIEF} --batch-copies 4 --epochs 2",
    # The buffer wraps round before the interruption.
    drqn: f"{BRIEF} --warmup 64 --updates 1 --buffer-size 96 --window 4 --batch-size 8",
}
both = pytest.mark.parametrize("example", FLAGS, ids=lambda example: example.__name__)


def train(example, flags, out):
    args = [*flags.split(), "--quiet", "--out", str(out)]
    return example.train(parse_flags(example.Config, args=args))


class Cue(gym.Env):
    """Shows one of two cues, then only the time. The third action earns 1 if it names the cue."""

    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        last = self.time == 3
        return 1 + self.time, float(last and action == self.cue), last, False, {}


@pytest.fixture
def cue(monkeypatch):
    monkeypatch.setitem(gym.registry, "Cue-v0", gym.envs.registration.EnvSpec("Cue-v0", Cue))
    return "--env Cue-v0 --num-envs 32 --hidden 16 --features 8 --lr 0.02 --eval-episodes 32"


PPO_ON_CUE = "--steps 4096 --rollout-steps 8 --eval-every 1024"
DRQN_ON_CUE = "--steps 4096 --warmup 256 --window 3 --burn-in 0 --eval-every 1024"


@pytest.mark.parametrize(
    ("example", "flags"), [(recurrent_ppo, PPO_ON_CUE), (drqn, DRQN_ON_CUE)], ids=["ppo", "drqn"]
)
def test_learns_a_task_that_needs_memory(example, flags, cue, tmp_path):
    summary = train(example, f"{cue} {flags}", tmp_path).summary
    assert summary["mean_return"] == 1
    assert "path_ratio" not in summary


def test_without_memory_it_can_only_guess(cue, tmp_path):
    summary = train(recurrent_ppo, f"{cue} {PPO_ON_CUE} --no-memory", tmp_path).summary
    assert 0.35 < summary["mean_return"] < 0.65  # Three standard errors of 100 coin tosses.


@both
def test_interrupted_and_resumed_equals_unbroken(example, tmp_path, monkeypatch):
    flags = f"{FLAGS[example]} --scenario s2 --obs mnist --seed 3"
    whole = train(example, flags, tmp_path / "whole")
    running = TrainingRun.running

    def press_ctrl_c_half_way(run, steps=None):
        steps = run.steps if steps is None else steps
        if steps == 256:
            signal.raise_signal(signal.SIGINT)
        return running(run, steps)

    monkeypatch.setattr(TrainingRun, "running", press_ctrl_c_half_way)
    broken = tmp_path / "broken"
    with pytest.raises(KeyboardInterrupt):
        train(example, flags, broken)
    assert not (broken / "result.json").exists()
    monkeypatch.undo()
    flags += " --resume"
    if example is drqn:  # A new process takes seconds to start, so only for the larger state.
        command = [sys.executable, example.__file__, *flags.split(), "--out", str(broken)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        summary = json.loads(output.splitlines()[-1])
    else:
        summary = train(example, flags, broken).summary

    assert list(summary) == ["mean_return", "success_rate", "path_ratio", "steps", "seconds"]
    assert summary | {"seconds": 0} == whole.summary | {"seconds": 0}
    assert {"best.pt", "curve.png", "result.json"} <= {file.name for file in broken.iterdir()}
    weights = []
    for folder in (whole.folder, broken):
        checkpoint.load(folder / "checkpoint", actor=whole.evaluator.best_actor)
        weights.append(torch.nn.utils.parameters_to_vector(whole.evaluator.best_actor.parameters()))
    assert torch.equal(*weights)


@both
def test_refuses_continuous_actions(example, tmp_path):
    with pytest.raises(UsageError, match="needs discrete actions"):
        train(example, f"{FLAGS[example]} --env Pendulum-v1", tmp_path)


def test_drqn_refuses_a_buffer_too_small_for_a_window():
    with pytest.raises(UsageError, match="--buffer-size must be 576 or more"):
        drqn.Config(buffer_size=575, num_envs=32, window=16, burn_in=2)


def rollouts(config, actor_class):
    """An untrained actor and its second rollout, which begins mid-episode and has both endings."""
    torch.manual_seed(0)
    env = drqn.make_env(config, 16, "train")
    actor = actor_class(config, env)
    for weight in actor.parameters():  # Heads that start at zero would hide any mistake.
        torch.nn.init.normal_(weight, std=0.1)
    collector = RolloutCollector(env, actor)
    collector.collect(5)
    rollout = collector.collect(40)
    assert rollout.terminated.any() and rollout.truncated.any()
    return actor, rollout


@pytest.mark.parametrize("memory", [True, False])
@torch.no_grad()
def test_ppo_replays_what_it_collected(memory):
    agent, rollout = rollouts(recurrent_ppo.Config(memory=memory), recurrent_ppo.Agent)
    distribution = torch.distributions.Categorical(logits=agent.policy(agent.replay(rollout)))
    torch.testing.assert_close(distribution.log_prob(rollout.action.value), rollout.action.log_prob)
    assert rollout.state.rnn.hidden.any() == rollout.state.action.any() == memory


@torch.no_grad()
def test_ppo_bootstraps_from_the_memory_of_the_episode_that_was_cut():
    config = recurrent_ppo.Config(lam=0.0)
    agent, rollout = rollouts(config, recurrent_ppo.Agent)
    _, targets = recurrent_ppo.estimate(rollout, agent, config)
    hidden = agent.replay(rollout)
    for t, copy in rollout.truncated.nonzero().tolist():
        last_action = torch.eye(4)[rollout.action.value[t, copy]]
        inputs = torch.cat([agent.encoder(rollout.next_obs[t, copy]), last_action])
        value = agent.critic(agent.rnn(inputs, hidden[t, copy]))[0]
        torch.testing.assert_close(targets[t, copy], -0.01 + config.gamma * value)


@pytest.mark.parametrize("burn_in", [0, 2, 6])
@torch.no_grad()
def test_drqn_loss_equals_a_loop_over_each_window(burn_in):
    config = drqn.Config(window=4, burn_in=burn_in)
    net, rollout = rollouts(config, drqn.QNetwork)
    went_on = ~rollout.done[:-1]  # It remembers the random actions that it took, not its best ones.
    assert torch.equal(
        rollout.state.action[1:].argmax(-1)[went_on], rollout.action.value[:-1][went_on]
    )
    buffer = SequenceBuffer(1000, config.window, burn_in)
    buffer.add(rollout)
    windows = buffer.sample(64)
    # Where the buffer begins mid-episode, the state is only an estimate.
    steps, valid = windows.steps, windows.valid
    exact = valid[0] | steps.first[0]
    windows = dataclasses.replace(
        windows, steps=steps[:, exact], valid=valid[:, exact], mask=windows.mask[:, exact]
    )
    assert not windows.mask[-1].all()

    def q_values(obs, last_action, rnn):
        summary, rnn = drqn.rnn_step(net.rnn, net.inputs(obs, last_action), rnn)
        advantage = net.advantage(summary)
        return (net.value(summary) + advantage - advantage.mean())[0], rnn

    errors = []
    for n in range(int(exact.sum())):
        later = None
        for t in reversed(windows.mask[:, n].nonzero()[:, 0].tolist()):
            step = windows.steps[t, n, None]
            now, rnn = q_values(step.obs, step.state.action, step.state.rnn)
            best = q_values(step.next_obs, net.one_hot(step.action.value), rnn)[0].max()
            future = best if later is None else (1 - config.lam) * best + config.lam * later
            later = step.reward[0] + config.gamma * future * ~step.terminated[0]
            errors.append(float(now[step.action.value[0]] - later))
    replayed = net.replay(windows)
    loss = drqn.q_loss(windows, replayed, drqn.td_target(windows, replayed, net, config))
    assert float(loss) == pytest.approx(np.mean(np.square(errors)), rel=1e-4)
