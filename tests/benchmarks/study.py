"""What a study costs beyond its runs, and comparing 1,000 runs: `hatch run bench:study`.

Times are the CPU seconds of whole commands, with their workers and their imports.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RATES = ("3e-4", "1e-3", "3e-3")


def seconds_of(command):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    words = command.replace("rl-mind", "-m rl_mind").split()
    os.environ["XDG_DATA_HOME"] = tempfile.mkdtemp(dir=".")  # So that both sides check for leaks.
    subprocess.run([sys.executable, *words], check=True, capture_output=True)
    return used() - before


def overhead():
    seconds_of("rl-mind copy sac")
    source = Path("sac.py").read_text("utf-8")
    Path("sac_ln.py").write_text(source.replace("members=2", "members=2, layer_norm=True"), "utf-8")
    study = seconds_of(f"rl-mind sweep sac sac_ln.py --vary lr={','.join(RATES)} --stack 5")
    programs = "rl-mind train sac", "sac_ln.py"
    alone = sum(seconds_of(f"{x} --lr {lr} --seeds 5") for x in programs for lr in RATES)
    print(f"The study takes {study:.1f} s, and its runs alone {alone:.1f} s: {study / alone:.2f}×.")


def comparing():
    seconds_of("rl-mind train dqn --out one")  # Of the examples, it has the most evaluations.
    Path("one/checkpoint").unlink()
    settings = json.loads(Path("one/config.json").read_bytes())
    for groups in (1, 10, 200):
        for index in range(1000):
            folder = shutil.copytree("one", Path(f"{groups}/{index}"))
            changed = settings | {"seed": index, "lr": 1 + index % groups}
            (folder / "config.json").write_text(json.dumps(changed))
        print(f"1,000 runs in {groups} groups: {seconds_of(f'rl-mind compare {groups}'):.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in (overhead, comparing):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
