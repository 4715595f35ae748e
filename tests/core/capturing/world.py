"""A learner whose update is put together from habits, and things that happen around it."""

import contextlib
import copy
import dataclasses
import io
import math
import random
import sys
import time
import warnings
from argparse import Namespace

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical, Normal
from torch.nn import functional

from rl_mind import TensorStruct, soft_update

SCALE = 1.0


@dataclasses.dataclass(frozen=True)
class Batch(TensorStruct):
    obs: torch.Tensor
    action: torch.Tensor
    reward: torch.Tensor


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return SCALE * 2 * gradient


class Learner:
    bonus = 0.01

    def __init__(self, habits, optimizer):
        self.habits = habits
        self.net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
        self.target, self.lstm = copy.deepcopy(self.net), nn.LSTM(3, 2)
        self.log_std = nn.Parameter(torch.zeros(2))
        self.weights = [*self.net.parameters(), *self.lstm.parameters(), self.log_std]
        self.optimizer = OPTIMIZERS[optimizer](self.weights)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)
        self.config, self.settings = Namespace(gamma=0.9), {"rates": [0.5]}
        self.bounds, self.total = np.ones(2, np.float32), torch.zeros(())
        self.generator, self.rng = torch.Generator().manual_seed(1), np.random.default_rng(1)
        self.count, self.history, self.clears, self.step = 0, [], True, 0
        self.judge = nn.Linear(2, 1).requires_grad_(False)
        self.judge_optimizer = torch.optim.SGD(self.judge.parameters(), 0.1)
        with torch.inference_mode():
            self.offset = torch.ones(2)

    def update(self, batch, weight=1.0):
        out = self.net(batch.obs)
        loss = weight * (out.sum(-1) - batch.reward).square().mean()
        for habit in self.habits:
            loss = loss + habit(self, batch, out)
        if self.clears:
            self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, 1.0)
        self.optimizer.step()
        soft_update(self.net, self.target, 0.1)
        # A branch after the step, so that a replay may have much to take back.
        return {"loss": loss, "out": out.detach()[1:] if out[0, 0] < 1.5 else None}


OPTIMIZERS = {
    "adam": lambda weights: torch.optim.Adam(weights, 0.01),
    "fused": lambda weights: torch.optim.AdamW(weights, 0.01, fused=True),
    "sgd": lambda weights: torch.optim.SGD(weights, 0.01, 0.9, nesterov=True, foreach=True),
}


def accumulate(self, batch, out):
    self.total += out.detach().mean()
    return 0


def write_into_the_batch(self, batch, out):
    return batch.reward.clone().mul_(2).mean() + batch.action.clamp_(max=0).sum()


def penalise_the_gradient(self, batch, out):
    obs = batch.obs.clone().requires_grad_()
    return torch.autograd.grad(self.net[0](obs).tanh().sum(), obs, create_graph=True)[0].norm()


def assign_items(self, batch, out):
    copied = out.clone()
    copied[0], copied[1:, 1] = 1.0, batch.reward[1:]
    return copied.unsqueeze_(0).mean()


def switch_modes(self, batch, out):
    self.target.eval()
    with torch.no_grad():
        value = self.target(batch.obs)
    self.target.train()
    return (out * value).mean()


def unfreeze_for_a_step(self, batch, out):
    self.judge.requires_grad_(True)
    self.judge_optimizer.zero_grad()
    self.judge(out.detach()).square().mean().backward()
    self.judge_optimizer.step()
    self.judge.requires_grad_(False)
    return self.judge(out).mean()


def copy_to_the_target(self, batch, out):
    self.target.load_state_dict(self.net.state_dict())
    return out.mean() / np.prod(out.shape)


# Each gives a term of the loss. These can be replayed.
FIT = {
    "config": lambda self, batch, out: self.config.gamma * out.mean(),
    "dict": lambda self, batch, out: self.settings["rates"][-1] * out.mean(),
    "global": lambda self, batch, out: math.sqrt(SCALE) * out.mean(),
    "class attribute": lambda self, batch, out: self.bonus * out.mean(),
    "getattr": lambda self, batch, out: getattr(self.config, "extra", 0.0) * out.mean(),
    "array": lambda self, batch, out: (torch.as_tensor(self.bounds) * out).mean(),
    "rate": lambda self, batch, out: self.optimizer.param_groups[0]["lr"] * out.mean(),
    "inference tensor": lambda self, batch, out: (out + self.offset).mean(),
    "noise": lambda self, batch, out: (out * torch.randn_like(out)).mean(),
    "generator": lambda self, batch, out: out.mean() * torch.rand((), generator=self.generator),
    "normal": lambda self, batch, out: Normal(out, self.log_std.exp()).rsample().square().mean(),
    "choice": lambda self, batch, out: Categorical(logits=out).log_prob(batch.action).mean(),
    "one_hot": lambda self, batch, out: (functional.one_hot(batch.action, 2) * out).mean(),
    "index": lambda self, batch, out: out[torch.arange(len(batch)), batch.action].mean(),
    "lstm": lambda self, batch, out: self.lstm(batch.obs[:, None])[0].mean(),
    "function": lambda self, batch, out: Doubled.apply(out).mean(),
    "branch": lambda self, batch, out: out.mean() if batch.reward[0] > -1.5 else self.log_std.sum(),
    **{x.__name__: x for x in (accumulate, write_into_the_batch, penalise_the_gradient)},
    **{x.__name__: x for x in (unfreeze_for_a_step, copy_to_the_target)},
    **{x.__name__: x for x in (assign_items, switch_modes)},
}


def count(self, batch, out):
    self.count += 1
    return out.mean() * (self.count % 7 == 0)


def catch(self, batch, out):
    try:
        return torch.linalg.cholesky(2 + batch.reward[:1, None] * 2).sum()
    except RuntimeError:
        return out.mean()


def clip_by_rebinding(self, batch, out):
    batch.reward.data = batch.reward.data.clamp(-9, 9)
    return 0


def borrow_a_rate(self, batch, out):
    self.judge_optimizer.param_groups[0]["lr"] = 0.5
    self.judge_optimizer.step()
    self.judge_optimizer.param_groups[0]["lr"] = 0.1
    return 0


@contextlib.contextmanager
def skipping():
    try:  # noqa: SIM105
        yield
    except RuntimeError:
        pass


def catch_in_a_block(self, batch, out):
    with skipping():
        return torch.linalg.cholesky(2 + batch.reward[:1, None] * 2).sum()
    return out.mean()


def scale_in_the_backward_pass(self, batch, out):
    out.register_hook(lambda gradient: gradient / torch.tensor([1 + gradient.norm()]))
    return 0


# These cannot, and the warning says this of each.
UNFIT = {
    "changes Learner.count": count,
    "changes Learner.history": lambda self, batch, out: self.history.append(out.detach()) or 0,
    "changes Learner.scheduler": lambda self, batch, out: self.scheduler.step() or 0,
    "calls print": lambda self, batch, out: print("updated") or 0,
    "calls time.time": lambda self, batch, out: 0 * time.time(),
    "np.random.normal": lambda self, batch, out: np.random.normal() * out.mean(),  # noqa: NPY002
    "random.random": lambda self, batch, out: random.random() * out.mean(),
    "Learner.rng": lambda self, batch, out: self.rng.normal() * out.mean(),
    "reads a tensor's value": lambda self, batch, out: float(batch.reward.max()) * out.mean(),
    "tensor's value in": lambda self, batch, out: batch.reward.max().item() * out.mean(),
    "value in Python": lambda self, batch, out: float(np.mean(batch.reward.numpy())) * out.mean(),
    "value in Python.": lambda self, batch, out: torch.FloatTensor([batch.reward[0]]).sum(),
    "list of tensors": lambda self, batch, out: torch.tensor([batch.reward[0]]) @ out[0, :1],
    "shape depends on values": lambda self, batch, out: out[batch.reward > 0].sum(),
    "seeds or saves": lambda self, batch, out: self.generator.manual_seed(0) and 0,
    "might catch an error": catch,
    "catch an error of": catch_in_a_block,
    "state of an optimiser": borrow_a_rate,
    "in a backward pass": scale_in_the_backward_pass,
    "assigns to .data": clip_by_rebinding,
    "takes a product": lambda self, batch, out: out.prod(-1).mean(),
}


def load_a_checkpoint(self):
    self.net.load_state_dict(self.target.state_dict())
    self.optimizer.load_state_dict(copy.deepcopy(self.optimizer.state_dict()))


def swap_networks(self):
    self.net, self.target = self.target, self.net


def replace_a_weight(self):
    self.net[0].weight.data = torch.randn(4, 3)


def replace_a_layer(self):
    self.net[2] = nn.Tanh()


def rebind_a_global(self):
    global SCALE
    SCALE += 1


EVENTS = {
    **{x.__name__: x for x in (load_a_checkpoint, swap_networks, replace_a_weight)},
    **{x.__name__: x for x in (replace_a_layer, rebind_a_global)},
    "schedule": lambda self: self.scheduler.step(),
    "config": lambda self: setattr(self.config, "gamma", self.config.gamma / 2),
    "loaded config": lambda self: setattr(self.config, "__dict__", {"gamma": 0.3}),
    "new attribute": lambda self: setattr(self.config, "extra", 3.0),
    "list": lambda self: self.settings["rates"].append(2.0),
    "hidden class attribute": lambda self: setattr(self, "bonus", 1.0),
    "array": lambda self: self.bounds.fill(3),
    "mode": lambda self: self.net.train(not self.net.training),
    "dropout": lambda self: setattr(self.net[2], "p", 0.1),
    "freeze": lambda self: self.net[0].requires_grad_(False),
    "module hook": lambda self: self.net[0].register_forward_hook(lambda *x: 2 * x[-1]),
    "tensor hook": lambda self: self.net[3].bias.register_hook(torch.neg),
    "optimiser hook": lambda self: self.optimizer.register_step_pre_hook(lambda *_: print("step")),
    "new optimiser": lambda self: setattr(self, "optimizer", OPTIMIZERS["adam"](self.weights[:2])),
    "keep gradients": lambda self: setattr(self, "clears", not self.clears),
    "clear gradients": lambda self: self.optimizer.zero_grad(),
    "forget moments": lambda self: self.optimizer.state.clear(),
    "new tensor": lambda self: setattr(self, "total", torch.ones(())),
    "reseed": lambda self: torch.manual_seed(5),
}


@contextlib.contextmanager
def counting(function):
    """Count the times that the Python of `function` runs."""
    calls = []

    def note(frame, event, _):
        if event == "call" and frame.f_code is function.__code__:
            calls.append(event)

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def live(wrap, habits, optimizer, days):
    """All that a program could see of the learner's `days`, and the warnings.

    A day is the name of an event, or the rows and the weight of a batch.
    """
    global SCALE
    SCALE, seen = 1.0, []
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    learner = Learner(habits, optimizer)
    update = wrap(learner.update)
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        warnings.catch_warnings(record=True) as said,
    ):
        warnings.simplefilter("always")
        for day in days:
            if day in EVENTS:
                EVENTS[day](learner)
                continue
            rows, weight = day
            learner.step += 1  # It shares only its name with the optimiser's method.
            batch = Batch(torch.randn(rows, 3), torch.randint(2, (rows,)), torch.randn(rows))
            seen.append(
                [update(batch, weight=weight), dict(vars(batch))]
            )  # A later call must leave them.
            gradients = [weight.grad for weight in learner.weights]
            seen.append(copy.deepcopy([gradients, learner.weights, learner.total]))
    seen += [x.state_dict() for x in (learner.net, learner.target)]
    seen += [learner.optimizer.state_dict()["state"], learner.history, learner.count]
    seen += [torch.get_rng_state(), learner.generator.get_state(), len(out.getvalue())]
    seen += [np.random.rand(), random.random(), learner.rng.random()]  # noqa: NPY002
    return seen, said
