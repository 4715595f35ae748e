"""Pictures of a GridWorld: frames, Matplotlib figures and the render modes."""
