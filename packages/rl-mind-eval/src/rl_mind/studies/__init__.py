"""Reading runs back, to play, group and report them. See `rl_mind.experiment`."""
