import torch.nn as nn
import torch.nn.functional as F


class QNet(nn.Module):
    """Maps a state to one value per action."""

    def __init__(self, n_inputs, n_actions, width=128):
        super().__init__()
        self.l1 = nn.Linear(n_inputs, width)
        self.l2 = nn.Linear(width, width)
        self.head = nn.Linear(width, n_actions)

    def forward(self, x):
        return self.head(F.relu(self.l2(F.relu(self.l1(x)))))
