import torch
from torch import nn


class Actor(nn.Module):
    """Maps a state to an action in [-1, 1]."""

    def __init__(self, state_size, action_size, h1=400, h2=300):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(state_size, h1), nn.ReLU(), nn.Linear(h1, h2), nn.ReLU()
        )
        self.head = nn.Linear(h2, action_size)
        nn.init.uniform_(self.head.weight, -3e-3, 3e-3)

    def forward(self, state):
        return torch.tanh(self.head(self.body(state)))


class Critic(nn.Module):
    """Maps (state, action) to Q. The action enters at the second layer."""

    def __init__(self, state_size, action_size, h1=400, h2=300):
        super().__init__()
        self.first = nn.Linear(state_size, h1)
        self.second = nn.Linear(h1 + action_size, h2)
        self.head = nn.Linear(h2, 1)
        nn.init.uniform_(self.head.weight, -3e-3, 3e-3)

    def forward(self, state, action):
        x = torch.cat((self.first(state).relu(), action), dim=1)
        return self.head(self.second(x).relu())
