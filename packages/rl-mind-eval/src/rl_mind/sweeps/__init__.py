"""Many runs: their grid, their store and their workers. See `rl_mind.experiment`."""
