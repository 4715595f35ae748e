"""Where the installed libraries differ from those that wrote the stored files."""

import torch

_DRAWN = torch.multinomial(torch.ones(8, 4), 1, generator=torch.Generator().manual_seed(0))

SAME_DRAWS = _DRAWN.flatten().tolist() == [2, 2, 3, 0, 1, 2, 0, 1]
"""Whether this torch samples discrete actions as theirs did. torch 2.6 draws other numbers."""

OTHER_DRAWS = () if SAME_DRAWS else ("a2c", "ppo", "recurrent_ppo", "reinforce")
"""The examples that therefore go on to other weights."""
