import torch.nn as nn


def make_actor(args):
    w = args.hidden_width
    return nn.Sequential(
        nn.Linear(args.state_dim, w),
        nn.Tanh(),
        nn.Linear(w, w),
        nn.Tanh(),
        nn.Linear(w, args.action_dim),
        nn.Softmax(dim=-1),
    )


def make_critic(args):
    w = args.hidden_width
    return nn.Sequential(
        nn.Linear(args.state_dim, w), nn.Tanh(), nn.Linear(w, w), nn.Tanh(), nn.Linear(w, 1)
    )
