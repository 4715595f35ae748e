"""What a sweep stores of a config, and how it notices that one has changed."""

import dataclasses
from typing import NamedTuple

from rl_mind._common import as_json
from rl_mind._common._content import CLASS, DIGEST, Json, content, no_content


class Description(NamedTuple):
    """What is stored of a config, under these names.

    Attributes:
        config_class: The name of its class, if it is a dataclass.
        config: The config for people to read, in which an object is only its `repr`.
        config_content: All that it holds. Older runs lack it.
    """

    config_class: str | None
    config: Json
    config_content: Json

    def changes_to(self, new: "Description") -> list[str]:
        """List what differs in `new`: by content, unless one of the two has none."""
        changes = _differences(self.config, new.config)
        if self.config_content is not None and new.config_content is not None:
            exact = _differences(self.config_content, new.config_content)
            changes = exact and (changes or exact)  # The content decides; `config` reads better.
        if self.config_class and new.config_class:
            changes += _differences(self.config_class, new.config_class, "class")
        return changes


def describe(config: object, name: str) -> Description:
    """Describe a config, or raise a `TypeError` if a change in it could not be seen."""
    where = f"configs[{name!r}]"
    try:
        readable, whole = as_json(config, where), content(config, where)
    except RecursionError:
        raise no_content(where, "nested too deeply, or inside itself") from None
    if not (dataclasses.is_dataclass(type(config)) and isinstance(whole, dict)):
        return Description(None, readable, whole)
    del whole[CLASS]  # A dict with the same fields is the same config.
    return Description(readable.pop("__class__"), readable, whole)


def _differences(old: Json, new: Json, where: str = "") -> list[str]:
    """List what differs between two pieces of JSON data, as `lr: 0.001 -> 0.01`."""
    if old == new:
        return []
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [f"{where or 'value'}: {_brief(old)} -> {_brief(new)}"]
    if DIGEST in old or DIGEST in new:
        return [f"{where or 'value'}: other content"]
    found = []
    for key in old | new:
        path = f"{where}.{key}" if where else key
        if key not in old or key not in new:
            found.append(f"{path}: {'removed' if key in old else 'added'}")
        else:
            found += _differences(old[key], new[key], path)
    return found


def _brief(data: Json) -> str:
    text = repr(data)
    return text if len(text) <= 200 else f"{text[:200]}..."
