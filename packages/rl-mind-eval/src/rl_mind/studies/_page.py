"""A report as one HTML file, which needs no other file, no script and no network."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

from rl_mind.stats._scores import name_failed
from rl_mind.sweeps._results import Failure

from . import _figures
from ._naming import differing, listed, text_of
from ._table import Cells, Table, metrics_of, short_name

_MOST_RIVALS = 8
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc } h3 { margin: 1.6rem 0 0.4rem }
img { max-width: 100%; display: block; margin: auto } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 0.25rem 0.6rem; text-align: right; border-bottom: 1px solid #ddd }
th { border-color: #555; vertical-align: bottom }
tr > :first-child, .text td, .text th { text-align: left }
pre { background: #f4f4f4; padding: 0.6rem; white-space: pre-wrap }
.note { color: #555; font-size: 90% }
h2, h3 { break-after: avoid } tr, img { break-inside: avoid }
"""


def page(
    tables: Sequence[Table],
    curves: bytes,
    failures: Sequence[Failure],
    notes: Sequence[str],
    commands: Sequence[str],
) -> str:
    groups = [group for table in tables for group in table.groups]
    programs = sorted({group.program for group in groups})
    title = escape(" against ".join(programs) if len(programs) <= 3 else "A comparison of runs")
    runs = sum(len(group.runs) for group in groups)
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        _text(
            f"Finished runs: {runs}. Groups of seeds: {len(groups)}. Failed runs: {len(failures)}."
        ),
        _text("Each environment and budget has a table of its own." * (len(tables) > 1)),
        *(part for table in tables for part in _ranking(table)),
        _text(_how(tables), "note"),
        *_curves(tables, curves),
        *(part for table in tables for part in _scores(table, len(tables) > 1)),
        "<h2>Failed runs</h2>",
        *(_details(*x) for x in by_cause(failures).items()),
        *([] if failures else [_text("No run failed.")]),
        *map(_text, notes),
        "<h2>How to repeat this</h2>",
        f"<pre>{escape(chr(10).join(commands))}</pre>",
        *(part for table in tables for part in _settings(table, len(tables) > 1)),
    ]
    return "\n".join([*parts, "</html>\n"])


def _ranking(table: Table) -> Iterator[str]:
    yield f"<h2>{escape(table.task or 'Results')}</h2>"
    yield _text(table.verdict())
    yield _table(table.cells())


def _how(tables: Sequence[Table]) -> str:
    meanings = {
        "test return": "The test return is that of each run's best actor on fresh episodes. They "
        "took no part in any choice, so the ranking does not flatter it.",
        "last evaluation": "Where runs have no test episodes, the scores are their last "
        "evaluations. Choosing the best group flatters those a little.",
    }
    return (
        "Groups are ranked by the mean of their runs' best evaluations, and those with failed "
        f"seeds come last. {' '.join(dict.fromkeys(meanings[x.measure] for x in tables))} IQM is "
        "the mean of the middle half of the runs. Intervals are bootstrapped over the runs."
    )


def _scores(table: Table, names_task: bool) -> Iterator[str]:
    yield f"<h2>{escape(f'Scores on {table.task}' if names_task else 'Scores')}</h2>"
    is_varied = any(group.varied for group in table.groups)
    yield f"<h3>The score {'against each setting' if is_varied else 'of each run'}</h3>"
    yield _image(_figures.scores(table), f"The {table.measure} of each group")
    others = " Other settings are at their best." * any(len(x.varied) > 1 for x in table.groups)
    yield _text(f"A dot is a run, and a diamond their mean, with its 95% interval.{others}", "note")
    chosen = [*map(id, [*table.champions(), *table.groups])]
    shown = list(dict.fromkeys(chosen))[:_MOST_RIVALS]
    if len(rivals := [group for group in table.groups if id(group) in shown]) > 1:
        yield "<h3>The chance that one beats another</h3>"
        cells = [["", *(chr(65 + place) for place in range(len(rivals)))]]
        for letter, group in zip(cells[0][1:], rivals, strict=True):
            chances = ("" if x is group else f"{table.chance(group, x):.2f}" for x in rivals)
            cells.append([f"{letter}: {short_name(group)}", *chances])
        yield _table(cells)
        meaning = f"a run of its row has a higher {table.measure} than a run of its column"
        yield _text(f"Each cell is the chance that {meaning}. A tie counts for half.", "note")


def _curves(tables: Sequence[Table], returns: bytes) -> Iterator[str]:
    yield "<h2>Learning curves</h2>"
    yield _image(returns, "The evaluation return during training")
    is_cut = any(
        len(_figures.panels_of(x)) > max(1, _figures.MOST_PANELS // len(tables)) for x in tables
    )
    cut = " Only the best settings are shown." * is_cut
    yield _text(f"A line is the mean over seeds, and its band a 95% interval.{cut}", "note")
    for metric in sorted({x for table in tables for y in table.groups for x in metrics_of(y)})[:4]:
        yield f"<h3>{escape(metric)}</h3>"
        yield _image(_figures.curves(tables, metric), f"{metric} during training")


def _settings(table: Table, names_task: bool) -> Iterator[str]:
    """Those that were not varied. Programs may differ in them, which a reader must know."""
    groups = sorted(table.champions(), key=lambda group: group.program)
    fixed = [{x: y for x, y in group.settings.items() if x not in group.varied} for group in groups]
    own = differing(fixed)
    yield f"<h3>{escape(f'Settings for {table.task}' if names_task else 'Settings')}</h3>"
    cells = [["program", "seeds", "its own settings", "its code is in"]]
    for group, settings in zip(groups, fixed, strict=True):
        seeds = {x for other in table.groups if other.program == group.program for x in other.runs}
        apart = listed({name: settings[name] for name in own if name in settings})
        cells.append(
            [group.program, _seeds(sorted(seeds)), apart or "none", group.source.as_posix()]
        )
    yield _table(cells, "text")
    shared = {name: value for name, value in fixed[0].items() if name not in own}
    yield _text(f"All share: {listed(shared) or 'nothing else'}.", "note")


def _seeds(seeds: list[int]) -> str:
    is_range = len(seeds) > 2 and seeds[-1] - seeds[0] == len(seeds) - 1
    return f"{seeds[0]} to {seeds[-1]}" if is_range else text_of(seeds)[1:-1]


def by_cause(failures: Sequence[Failure]) -> dict[str, str]:
    """A line for the seeds of a group that failed alike, with their traceback."""
    alike: dict[tuple[str, str], list[Failure]] = {}
    for failure in failures:
        alike.setdefault((failure.name, failure.reason), []).append(failure)
    return {
        f"{name}, {name_failed([x.seed for x in each])}: {reason}": each[0].traceback
        for (name, reason), each in alike.items()
    }


def _details(heading: str, text: str) -> str:
    return f"<details><summary>{escape(heading)}</summary><pre>{escape(text)}</pre></details>"


def _table(cells: Cells, kind: str = "") -> str:
    rows = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th", *["td"] * (len(cells) - 1)], cells, strict=True)
    )
    return f'<div class="wide {kind}"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>'


def _image(png: bytes, description: str) -> str:
    width = int.from_bytes(png[16:20]) * 4 // 5
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" width="{width}" alt="{escape(description)}">'


def _text(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""
