"""Getting results back from the folders of runs and sweeps."""

import os
import warnings
from pathlib import Path

from rl_mind.sweeps._results import Results
from rl_mind.sweeps._store import stored_results


def load_results(directory: str | os.PathLike[str], *others: str | os.PathLike[str]) -> Results:
    """Return the finished runs in the folders of sweeps or runs, of this release or an earlier one.

    One sweep's runs have the names that it gave them. Otherwise all that lies under the folders is
    grouped by code and settings, as `report` does, and each group is named by what differs.

    Raises:
        FileNotFoundError: A folder holds no result.
        ValueError: A file is damaged or too new, or one name holds runs of different configs.
    """
    if not others and (results := stored_results(Path(directory))):
        return results
    from ._finding import find  # It loads torch, which a script that only launches should not.
    from ._naming import ranked_by_task

    found = find([directory, *others])
    groups = sorted((x for y in ranked_by_task(found).values() for x in y), key=lambda x: x.name)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    runs = {group.name: [*group.runs.values()] for group in groups}
    runs |= {failure.name: [] for failure in found.failures if failure.name not in runs}
    return Results(runs, found.failures + [x for group in groups for x in group.failures])
