"""How often the 95% intervals hold the true value: python -m tests.benchmarks.intervals."""

import numpy as np

from rl_mind.stats._estimate import bootstrap

EXPERIMENTS = 2000


def coverage(samples, statistic):
    _, low, high = bootstrap(samples, statistic, 0.95)
    return f"{np.mean((low <= 0) & (high >= 0)):.0%}"


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    print("runs", "mean, normal", "IQM, normal", "mean, skewed", sep=" | ")
    for runs in (3, 5, 10, 20):
        normal = generator.normal(size=(runs, EXPERIMENTS))
        skewed = generator.exponential(size=(runs, EXPERIMENTS)) - 1
        cells = coverage(normal, "mean"), coverage(normal, "iqm"), coverage(skewed, "mean")
        print(runs, *cells, sep=" | ", flush=True)
