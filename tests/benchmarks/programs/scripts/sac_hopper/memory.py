import random

import numpy as np


class Memory(list):
    def __init__(self, capacity):
        super().__init__()
        self.capacity = capacity
        self.cursor = 0

    def push(self, *transition):
        if len(self) < self.capacity:
            self.append(transition)
        else:
            self[self.cursor] = transition
        self.cursor = (self.cursor + 1) % self.capacity

    def sample(self, n):
        return [np.array(field, dtype=np.float32) for field in zip(*random.sample(self, n))]
