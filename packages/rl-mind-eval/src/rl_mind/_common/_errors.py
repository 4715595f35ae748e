"""The error for a mistake that is the user's to mend."""


class UsageError(ValueError):
    """A mistake in a run's settings. `main` shows it without a traceback."""
