"""Code written for one seed is right in a stack, or is refused before it trains."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss, smooth_l1_loss
from torch.testing import assert_close

from rl_mind import data
from rl_mind.actors import RandomActor
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv, stacked_env
from rl_mind.evaluation import Evaluator, StackedEvaluator, critic_bias
from rl_mind.experiment import load_results, sweep
from rl_mind.nn import EnsembleMLP, RewardNormalizer, RunningNormalizer, build_mlp, orthogonal_init
from rl_mind.stacking import LeakError, Stack
from tests.faults.scripts import PPO, SAC, command, edit, files, last_line, python

pytestmark = pytest.mark.filterwarnings("ignore::rl_mind.stats.FewSeedsWarning")
S = 10


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(3, 2), nn.Parameter(torch.rand(2))

    def forward(self, rows):
        return self.layer(rows) * self.scale


NETWORKS = [
    lambda: build_mlp([3, 4, 2], layer_norm=True),
    lambda: EnsembleMLP([3, 4, 2], 2),
    Scaled,
]
LOSSES = {
    "mean": lambda y: y.square().mean(),
    "terms": lambda y: -(0.5 * y.sin().mean() - y.square().sum(-1).mean() / 3) + 1,
    "mse": lambda y: mse_loss(y, torch.ones_like(y)),
    "huber": lambda y: smooth_l1_loss(y, torch.ones_like(y)),
    "entropy": lambda y: cross_entropy(y.reshape(-1, 2), y.new_zeros(y.numel() // 2).long()),
    "mean of sums": lambda y: torch.stack([y.square().sum(), y.abs().sum()]).mean(),
    "sum of means": lambda y: y.square().flatten(0, -2).mean(0).sum(),
    "sum": lambda y: -y.square().sum(),
    "summed mse": lambda y: mse_loss(y, torch.ones_like(y), reduction="sum"),
}


def step(network, loss, rows, backward=torch.Tensor.backward):
    backward(loss(network(rows)))
    torch.optim.SGD(network.parameters(), 0.1).step()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("build", NETWORKS, ids=["mlp", "ensemble", "mapped"])
@pytest.mark.parametrize("way", ["plain", "stack", "deepcopy", "pickle"])
def test_each_member_takes_its_own_step(way, build, loss):
    stack = Stack(range(S))
    network, rows = stack.module(build), torch.randn(4 * S, 3)
    if way in ("deepcopy", "pickle"):
        network = (
            copy.deepcopy(network) if way == "deepcopy" else pickle.loads(pickle.dumps(network))
        )
    alone = stack.members(network)
    step(network, LOSSES[loss], rows, stack.backward if way == "stack" else torch.Tensor.backward)
    for index, (member, expected) in enumerate(zip(stack.members(network), alone, strict=True)):
        step(expected, LOSSES[loss], rows[index::S])
        assert_close(member.state_dict(), expected.state_dict())


def test_so_does_a_lone_parameter_and_autograd_grad():
    stack = Stack(range(S))
    weight = stack.parameter(torch.tensor(2.0))
    assert torch.autograd.grad(stack.per_row(weight, 3 * S).square().mean(), weight)[
        0
    ].tolist() == pytest.approx([4] * S)


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, _: y.sum() / len(y),
        lambda y, _: (y / len(y)).sum(),
        lambda y, _: y.view(2, -1).mean(-1).sum() / 2 + y.sum(),
        lambda y, _: 0.5 * y.sum(),
        lambda y, network: y.mean() + network.weight.square().sum(),
    ],
)
def test_a_loss_that_may_be_either_is_refused(loss):
    network = Stack(range(S)).module(nn.Linear, 3, 2)
    with pytest.raises(ValueError, match="mean or a sum"):
        loss(network(torch.ones(S, 3)), network).backward()


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, _: y.sum() / len(y),
        lambda y, _: (y / len(y)).sum(),
        lambda y, _: 1 / len(y) * y.sum(),
        lambda y, _: (torch.full_like(y, 1 / len(y)) * y).sum(),
        lambda y, size: y.mean() + 0.5 * y.square().sum() / size,  # As the refusal advises.
    ],
)
def test_stack_backward_settles_that_it_is_a_mean(loss):
    stack = Stack(range(S))
    network, rows = stack.module(nn.Linear, 3, 1), torch.randn(2 * S, 3)
    alone = stack.members(network)[4]
    stack.backward(loss(network(rows), S))
    loss(alone(rows[4::S]), 1).backward()
    assert_close(network.bias.grad[4, 0], alone.bias.grad)


@pytest.mark.parametrize("loss", [lambda y: y.sum(0).mean(), lambda y: y.mean(-1).sum()])
def test_it_is_the_reduction_over_the_rows_that_counts(loss):
    network = Stack(range(S)).module(nn.Linear, 3, 2)
    loss(network(torch.ones(3 * S, 3))).backward()
    assert network.bias.grad.unique().tolist() == [1.5]


def test_weights_are_saved_as_plain_tensors():
    weight = Stack(range(2)).module(nn.Linear, 1, 1).weight
    torch.save([weight.data, weight.detach()], "saved")
    assert_close(torch.load("saved"), [weight.detach()] * 2)


def test_clipping_is_each_members_own_or_refused():
    stack = Stack(range(2))
    network = copy.deepcopy(stack.module(nn.Linear, 1, 1, bias=False))
    network(torch.tensor([[0.5], [1000]])).mean().backward()
    with pytest.raises(LeakError, match=r"stack\.clip_grad_norm_"):
        nn.utils.clip_grad_norm_(network.parameters(), 1)
    with pytest.raises(LeakError, match=r"stack\.clip_grad_norm_"):
        nn.utils.clip_grads_with_norm_(network.parameters(), 1, torch.tensor(1000.0))
    stack.clip_grad_norm_(network.parameters(), 1)
    nn.utils.clip_grad_value_(network.parameters(), 0.75)
    assert network.weight.grad.flatten().tolist() == [0.5, 0.75]


@pytest.mark.parametrize("optimizer", [torch.optim.LBFGS, torch.optim.Adafactor])
def test_optimisers_that_look_across_weights_are_refused(optimizer):
    network = Stack(range(2)).module(nn.Linear, 2, 2)

    def closure():
        (loss := network(torch.ones(2, 2)).mean()).backward()
        return loss

    with pytest.raises(LeakError, match="such as Adam"):
        optimizer(network.parameters()).step(closure)


RANDOM = "orthogonal xavier_uniform xavier_normal kaiming_uniform kaiming_normal trunc_normal"


@pytest.mark.parametrize(
    "initialise",
    [
        orthogonal_init,
        lambda net: net[0].reset_parameters(),
        lambda net: nn.init.orthogonal_(net[0].weight.data),
        lambda net: nn.init.orthogonal_(net[0].weight.detach()),
        lambda net: net[0].weight.data.uniform_(-1, 1),
        lambda net: [nn.init.normal_(x.weight) for x in net if isinstance(x, nn.Linear)],
        *(lambda net, x=x: getattr(nn.init, f"{x}_")(net[0].weight) for x in RANDOM.split()),
    ],
)
def test_initialisers_are_refused_and_change_nothing(initialise):
    network = Stack(range(3)).module(build_mlp, [4, 4, 2])
    before = copy.deepcopy(network.state_dict())
    with pytest.raises(TypeError, match=r"inside the function that stack\.module"):
        initialise(network)
    assert_close(network.state_dict(), before)


def test_orthogonal_init_is_right_for_each_network_of_an_ensemble():
    ensemble = orthogonal_init(Stack(range(3)).module(EnsembleMLP, [4, 4], 2))
    weights = ensemble.layers[0].weight
    assert_close(weights @ weights.mT, torch.eye(4).expand(6, 4, 4))


class Greedy(Actor):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 2)

    def forward(self, obs):
        return Action(self.net(obs).argmax(-1))


def rollout(env, actor):
    return RolloutCollector(env, actor).collect(8)


def sampled(env, actor):
    buffer = Stack(range(3)).buffer(data.ReplayBuffer(99))
    buffer.add(TransitionCollector(env, actor).collect(8))
    return buffer.sample(2)


@pytest.mark.parametrize("stacked", ["env", "actor"])
@pytest.mark.parametrize(
    "habit",
    [
        lambda *x: data.ReplayBuffer(99).add(TransitionCollector(*x).collect(8)),
        lambda *x: data.PrioritizedBuffer(99).add(rollout(*x).clone().flatten()),
        lambda *x: data.RingBuffer(99).add(data.NStepAccumulator(2, 1).push(rollout(*x))),
        lambda *x: data.ReplayBuffer(99).add(TransitionCollector(*x).collect(8).clone()),
        lambda *x: data.RingBuffer(99).add(data.Transitions.cat([sampled(*x)] * 2)),
        lambda *x: data.minibatches(rollout(*x)[:-1].flatten(), 6),
        lambda *x: data.SequenceBuffer(99, 2).add(rollout(*x)),
        lambda *x: data.minibatches(rollout(*x).flatten(), 6),
        lambda *x: RunningNormalizer(4).update(rollout(*x).obs),
        lambda *x: RewardNormalizer(0.9).update((steps := rollout(*x)).reward, steps.done),
        lambda *x: EpisodeCollector(*x).collect(6),
        lambda env, actor: Evaluator(env, 1000).run_if_needed(0, actor),
        lambda *x: critic_bias(*x, lambda obs, _: obs[:, 0], 0.5),
    ],
)
def test_plain_blocks_refuse_the_rows_of_a_stack(habit, stacked):
    if stacked == "env":
        env = stacked_env("CartPole-v1", 2, [0, 10, 20])
        actor = RandomActor(env.action_space)
    else:
        env, actor = VecEnv("CartPole-v1", 6, 0, True), Stack(range(3)).module(Greedy)
    with pytest.raises(ValueError, match=r"(mix|pool) .*seeds"):
        habit(env, actor)


def test_one_members_rows_and_a_stack_of_one_are_plain():
    for seeds, rows in ([0, 10], slice(0, None, 2)), ([0], slice(None)):
        env, buffer = stacked_env("CartPole-v1", 2, seeds), data.ReplayBuffer(99)
        buffer.add(TransitionCollector(env, RandomActor(env.action_space)).collect(4)[rows])
        assert len(buffer) == 8


def test_parts_of_different_stacks_do_not_fit():
    stack, env = Stack(range(2)), stacked_env("CartPole-v1", 2, [0, 10, 20])
    for use in (
        lambda: rollout(env, stack.module(Greedy)),
        lambda: StackedEvaluator(stack, env, 1),
        lambda: stack.buffer(data.RingBuffer(9)).add(rollout(env, Greedy()).flatten()),
    ):
        with pytest.raises(ValueError, match="one seed for each member"):
            use()


def test_members_never_share_a_stream():
    assert len(stacked_env("CartPole-v1", 4, [0, 1, 2]).reset().unique(dim=0)) == 12
    with pytest.raises(ValueError, match="the same episodes"):
        stacked_env("CartPole-v1", 4, [5, 5])


LEAKS = {
    "standardised": ("setup.standardize(advantage)", "advantage - advantage.mean()"),
    "masked": (
        "distribution.entropy()).mean()",
        "distribution.entropy())[batch.value > 0].mean()",
        "(actor_loss + 0.5 * critic_loss).backward()",
        "setup.backward(actor_loss + 0.5 * critic_loss)",
    ),
    "shuffled": (
        "setup.minibatches(samples, config.batch_size)",
        "[samples[torch.randperm(len(samples))]]",
    ),
    "late": (
        "policy.normalizer.update(rollout.obs)",
        "policy.normalizer.mean[:] = rollout.obs.mean()",
    ),
    "tokens": (
        "critic(batch.features).squeeze(-1), batch.target",
        "critic(batch.features[:, None].expand(-1, 6, -1)).mean((1, 2)), batch.target",
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_an_edited_example_that_leaks_is_refused_before_it_trains(leak):
    command("copy ppo")
    edit("ppo.py", *LEAKS[leak])
    before = files()
    with pytest.raises(SystemExit, match="changed with the other members' seeds"):
        python(f"ppo.py {PPO} --seeds 2")
    assert files() == before


def test_the_check_is_made_once_for_each_version_and_changes_no_number(capsys):
    command("copy ppo")
    command(f"train ppo {PPO} --seeds 2")
    shipped = last_line(capsys)["mean_returns"]
    edit("ppo.py", "    setup = Setup(", "    print('called')\n    setup = Setup(")
    for calls, change in [(5, ()), (1, ()), (5, ("0.5 * critic_loss", "critic_loss / 2"))]:
        edit("ppo.py", *change)
        python(f"ppo.py {PPO} --seeds 2")
        lines = capsys.readouterr().out.splitlines()
        assert len(lines) == calls + 1 and str(shipped) in lines[-1]
    assert len(list(Path("outputs").iterdir())) == 4


def test_a_trial_inside_the_warm_up_does_not_vouch_for_a_longer_run():
    command("copy sac")
    edit("sac.py", "batch.reward", "(batch.reward - batch.reward.mean())")
    python(f"sac.py {SAC} --seeds 2 --seed 3 --steps 16")
    with pytest.raises(SystemExit, match="changed with the other members' seeds"):
        python(f"sac.py {SAC} --seeds 2 --seed 3")


def test_a_run_that_ends_within_its_rehearsal_leaves_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    command("copy ppo")
    edit("ppo.py", "0.5 * critic_loss", "critic_loss / 2")
    python(f"ppo.py {PPO} --steps 32 --seeds 2")
    assert not [*scratch.rglob("*.json")] and len([*Path("outputs").iterdir()]) == 1


def fit(config, seeds):
    stack = Stack(seeds)
    network = stack.module(Greedy)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    values = network.net(torch.randn(2 * len(stack), 4))
    (values - config["leak"] * values.mean()).square().mean().backward()
    optimizer.step()
    evaluator = StackedEvaluator(stack, stacked_env("CartPole-v1", 1, seeds), 0)
    evaluator.run_if_needed(1, network)
    return evaluator


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_sweep_refuses_a_stack_that_leaks(n_jobs):
    with pytest.raises(LeakError, match="changed with the other members' seeds"):
        sweep(fit, {"a": {"leak": 1}}, range(2), "study", stack=2, n_jobs=n_jobs)
    assert not any(files().values())
    sweep(fit, {"a": {"leak": 0}}, range(2), "study", stack=2, n_jobs=1)
    assert [run.stack for run in load_results("study")["a"]] == [(0, 1)] * 2
