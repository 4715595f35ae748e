"""One training run: its flags, its folder, its progress, and playing it afterwards."""
