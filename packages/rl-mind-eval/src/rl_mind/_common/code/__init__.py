"""The user's own code: loading a script, what a function reaches, and whether it has changed."""
