"""The ways to step copies of an environment: in turn, in worker processes, or as one simulator."""
