"""Watch environments in a notebook, live or after the episode."""

from rl_mind.rendering._episode import rollout_frames
from rl_mind.rendering._frames import HistoryEntry, decode_frame, encode_frame
from rl_mind.rendering._render_widget import RenderWidget
from rl_mind.rendering._trimmers import DecimateTrimmer, Trimmer, WindowTrimmer
from rl_mind.rendering._viewer import FrameViewer, animate_frames

__all__ = [
    "DecimateTrimmer",
    "FrameViewer",
    "HistoryEntry",
    "RenderWidget",
    "Trimmer",
    "WindowTrimmer",
    "animate_frames",
    "decode_frame",
    "encode_frame",
    "rollout_frames",
]
