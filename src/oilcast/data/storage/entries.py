"""Editing a series' entry in params.yaml, with the file's comments and layout preserved."""

import io

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from oilcast.params import TEMPLATE_DIRECTORY
from oilcast.params.series import SeriesParams


def set_series_entry(params_content: bytes, name: str, series_params: SeriesParams) -> bytes:
    """`params_content` with the explicitly set keys of `series_params` as the entry `name`."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(
        type(None), lambda representer, _: representer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(params_content) or CommentedMap()
    if "series" not in document:  # the template's entries apply until now, and must not be lost
        document["series"] = yaml.load(TEMPLATE_DIRECTORY / "params.yaml")["series"]
    # In JSON mode dates become strings, which are quoted: DVC cannot load a bare date.
    entries, entry = document["series"], series_params.model_dump(mode="json", exclude_unset=True)
    if name in entries and (entries[name] or {}) == entry:
        return params_content
    if name not in entries and entries:
        # The blank line and comments below the last entry belong to the next section.
        last_name = list(entries)[-1]
        trailing_comment = entries.ca.items.get(last_name, [None] * 4)[2]
        if trailing_comment and trailing_comment.value.startswith("\n"):
            entries.ca.items[name] = entries.ca.items.pop(last_name)
    if not entries.get(name):
        entries[name] = CommentedMap()
        entries[name].fa.set_flow_style()
    for key in entries[name].keys() - entry.keys():
        del entries[name][key]
    entries[name].update({key: value for key, value in entry.items() if entries[name].get(key) != value})
    buffer = io.BytesIO()
    yaml.dump(document, buffer)
    return buffer.getvalue()
