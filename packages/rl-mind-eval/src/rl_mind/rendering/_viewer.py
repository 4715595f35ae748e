"""The player: a picture, a play button and a slider over a history."""

import time
from collections.abc import Sequence

from rl_mind._common import require
from rl_mind.notebook import is_notebook
from rl_mind.rendering._frames import Frame, HistoryEntry, check_fps, prepare_pygame
from rl_mind.rendering._trimmers import Trimmer, extended

# A frame is five messages, and Jupyter drops those beyond 1,000 a second.
_SECONDS_BETWEEN_FRAMES = 0.01


class FrameViewer:
    """A player that shows frames as they come, and replays them afterwards.

    It appears under the cell that creates it. In a script it only keeps the history.

    Args:
        width: The CSS width of the picture.
        fps: The frames per second of the play button.
        trimmer: Bounds the number of frames kept; by default all are.

    Attributes:
        history: The `(step, encoded frame)` entries kept.
        step_count: The number of frames since the last `reset`, trimmed ones included.
    """

    # Shared, as the limit on messages is the kernel's.
    _next_frame_time = 0.0

    def __init__(self, width: str = "400px", fps: int = 30, trimmer: Trimmer | None = None) -> None:
        check_fps(fps)
        widgets = require("ipywidgets", "The frame player")
        prepare_pygame()
        self.trimmer = trimmer
        self.history: list[HistoryEntry] = []
        self.step_count = 0

        self.image = widgets.Image(format="webp", layout={"width": width})
        self.play = widgets.Play(max=0, interval=max(1, round(1000 / fps)))
        # Once frames are trimmed a position is not a step: the label gives the step.
        self.slider = widgets.IntSlider(max=0, readout=False, layout={"flex": "1", "width": "auto"})
        self.label = widgets.Label(layout={"min_width": "5em"})
        widgets.jslink((self.play, "value"), (self.slider, "value"))
        self.slider.observe(lambda _change: self._draw(), names="value")
        if is_notebook():
            controls = widgets.HBox(
                [self.play, self.slider, self.label], layout={"width": width, "min_width": "300px"}
            )
            player = widgets.VBox([self.image, controls])
            require("IPython.display", "The frame player").display(player)

    def update(self, frame: Frame) -> None:
        """Add a uint8 `[H, W, 3]` frame and show it. A notebook takes up to 100 a second."""
        history = extended(self.history, self.step_count, frame, self.trimmer)
        if is_notebook():
            time.sleep(max(0.0, FrameViewer._next_frame_time - time.monotonic()))
            FrameViewer._next_frame_time = time.monotonic() + _SECONDS_BETWEEN_FRAMES
        self.step_count += 1
        self._load(history, position=len(history) - 1)

    def reset(self) -> None:
        """Forget all frames: the next one is step 0."""
        self.step_count = 0
        self._load([], position=0)

    def __repr__(self) -> str:
        return f"FrameViewer({len(self.history)} of {self.step_count} frames kept)"

    def _load(self, history: list[HistoryEntry], position: int) -> None:
        self.history = history
        self.play.max = self.slider.max = max(0, len(history) - 1)
        self.slider.value = max(0, position)
        # After a trim, the same position holds another frame.
        self._draw()

    def _draw(self) -> None:
        if self.history:
            step, self.image.value = self.history[min(self.slider.value, len(self.history) - 1)]
            self.label.value = f"step {step}"
        else:
            self.image.value, self.label.value = b"", ""


def animate_frames(history: Sequence[HistoryEntry], fps: int = 30, width: str = "400px") -> None:
    """Show a player over a history, such as `rollout_frames` gives, at its first frame."""
    if len(history) == 0:
        raise ValueError("history must hold at least one frame, got none: see rollout_frames")
    FrameViewer(width, fps)._load(list(history), position=0)
    if not is_notebook():
        print("The player shows in a notebook only; in a script, record_video writes an mp4")
