"""One training run: its config, flags, folder and best actor. See `rl_mind.experiment`."""
