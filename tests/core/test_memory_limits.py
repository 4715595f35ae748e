"""Sizes that cannot fit are refused at once, and loading takes little more than it must."""

import json
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="reads and caps memory as Linux does"
)

PRELUDE = """
import json, re, resource, sys, torch
from rl_mind import checkpoint
from rl_mind.core import Action, StochasticAction
from rl_mind.data import *
from rl_mind.env import VecEnv

def memory(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def run(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *arguments]
    return json.loads(subprocess.check_output(command))


def test_absurd_sizes_are_refused_under_a_cap_on_memory():
    messages = run("""
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + 2**29, -1))
        row, images = Action(torch.zeros(1, 3)), Action(torch.zeros(1, 4, 84, 84))
        flags = torch.zeros(1, 1).bool()
        frames = images.value[None]
        steps = Rollout(frames, row[None], flags.float(), frames, flags, flags)
        messages = []
        for slip in (
            lambda: VecEnv("CartPole-v1", 10**8),
            lambda: ReplayBuffer(1e12).add(row),
            lambda: RingBuffer(1e6).add(images),
            lambda: PrioritizedBuffer(1e12),
            lambda: SequenceBuffer(1e6, 2).add(steps),
        ):
            try:
                slip()
            except ValueError as error:
                messages.append(str(error))
        print(json.dumps(messages))
    """)
    sizes = [message.partition("would take ")[2].partition(" GB")[0] for message in messages]
    assert sizes == ["300.0", "12,000.0", "112.9", "17,592.2", "225.8"]


def test_loading_a_buffer_takes_its_size_once_or_over_a_full_one_twice(tmp_path):
    into_empty, over_full, partly_filled = run(
        """
        rows, size = 2**13, 2**27
        def peak(buffer, name):
            open("/proc/self/clear_refs", "w").write("5")  # Resets the peak.
            before = memory("VmRSS")
            checkpoint.load(sys.argv[1], **{name: buffer})
            growth = (memory("VmHWM") - before) / size
            assert len(buffer) == rows and buffer.sample(9).log_prob.eq(1).all()
            buffer.add(buffer.sample(1))
            return growth

        buffers = {"full": RingBuffer(rows), "half": RingBuffer(2 * rows)}
        for buffer in buffers.values():
            buffer.add(StochasticAction(*torch.ones(2, rows, 2**11)))
        checkpoint.save(sys.argv[1], **buffers)
        empty, roomy = RingBuffer(rows), RingBuffer(2 * rows)
        print([peak(empty, "full"), peak(buffers["full"], "full"), peak(roomy, "half")])
        """,
        tmp_path / "run",
    )
    assert 0.9 < into_empty < 1.15 and over_full < 2.15 and partly_filled < 1.65
