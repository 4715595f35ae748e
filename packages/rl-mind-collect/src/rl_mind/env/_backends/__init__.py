"""The ways to step parallel environments: in turn, in worker processes, or as one simulator."""
