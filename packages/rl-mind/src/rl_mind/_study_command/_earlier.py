"""Fitting a command to what earlier ones have left in the study's folder."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rl_mind._common.code._record import changes, record_of
from rl_mind.runs._folder import write
from rl_mind.studies._finding import FAILED
from rl_mind.sweeps._run_folders import begun_in, has_settings
from rl_mind.sweeps._store import ConfigFolder
from rl_mind.sweeps._sweep import OnCodeChange, stale_seeds

from ._settings import Planned


def settle_code(out: Path, planned: Sequence[Planned], choice: OnCodeChange) -> None:
    """A program has one code in a study, so an edit concerns all its settings, not only these."""
    one_each = {each.program: each for each in planned}
    codes = {program: record_of(x.train, x.config) for program, x in one_each.items()}
    stores = [(store, code) for program, code in codes.items() for store in _stores(out, program)]
    stale = [stale_seeds(store, store.runs(), code, choice) for store, code in stores]
    for (store, code), seeds in zip(stores, stale, strict=True):
        if seeds:
            print(f"The runs of {store.name} are set aside.", file=sys.stderr)
            store.set_aside(store.runs(), begun_in(store.folder))
        note = store.folder / FAILED
        if note.exists() and changes(json.loads(note.read_bytes())["code"], code):
            for path in (*store.folder.glob("seed-*.failed.txt"), note):  # They may be mended.
                path.unlink()


def named(out: Path, planned: Sequence[Planned]) -> dict[str, Planned]:
    """By the name of its folder: the one that has its settings already, or else a new one."""
    programs = {each.program for each in planned}
    stores = [store for program in programs for store in _stores(out, program)]
    held = {x.name: settings for x in stores for settings in begun_in(x.folder).values()}
    names: dict[str, Planned] = {}
    for each in planned:
        own = (name for name in held if name.partition(",")[0] == each.program)
        name = next((x for x in own if has_settings(held[x], each.config)), None)
        fields, settings = list(each.varied), each.config.settings()
        while name is None and (taken := held.get(_name(each, fields))):
            others = [x for x in settings if taken.get(x) != settings[x] and x not in fields]
            if not (more := [x for x in others if x not in ("seed", "seeds")]):
                break  # The sweep says what has changed.
            fields += more
        name = name or _name(each, fields)
        names[name], held[name] = each, settings
    return names


def note_failures(out: Path, failed: Mapping[str, Planned]) -> None:
    """Keep their settings for the report, and their code to tell when they may be mended."""
    for name, each in failed.items():
        note = {"settings": each.config.settings(), "code": record_of(each.train, each.config)}
        write(ConfigFolder.of(out, name).folder / FAILED, json.dumps(note).encode())


def _stores(out: Path, program: str) -> list[ConfigFolder]:
    stores = map(ConfigFolder.at, sorted(out.glob("*/")))
    return [store for store in stores if store.name.partition(",")[0] == program]


def _name(each: Planned, fields: list[str]) -> str:
    return ",".join([each.program, *(f"{x}={_brief(getattr(each.config, x))}" for x in fields)])


def _brief(value: object) -> str:
    """For a folder's name, which a shell should take without quotes."""
    if isinstance(value, dict):
        return "+".join(f"{name}={_brief(each)}" for name, each in value.items())
    return "x".join(map(_brief, value)) if isinstance(value, tuple | list) else str(value)
