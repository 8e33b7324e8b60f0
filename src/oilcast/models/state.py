"""Serialization of a fitted model's public attributes, without pickle.

The attribute names of the built-in models, and the parameter names of their networks, are a stored format.
"""

import io
import json
import zipfile
from importlib.metadata import version
from typing import Any

import numpy as np

from oilcast.errors import FitError
from oilcast.models.base import Model

CONTAINER_TYPES = {"list": list, "tuple": tuple, "dict": dict}
# skops rejects these by default, although ordinary estimators and pipelines contain them.
TRUSTED_TYPE_PREFIXES = (
    "sklearn.",
    "xgboost.",
    "numpy.dtype",
    "scipy.interpolate.",
    "collections.OrderedDict",
)


class EstimatorVersionError(FitError):
    """A stored estimator was fitted with another release of scikit-learn, so the model must be refitted."""


def dump_state(model: Model) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    items = []
    for name, value in vars(model).items():
        if not name.startswith("_") and name != "settings":
            try:
                items.append(_encode_value((name, value), arrays))
            except TypeError as error:
                raise FitError(
                    f"Attribute '{name}': {error}. Store numbers, strings, bytes, arrays, lists, dicts or "
                    "scikit-learn estimators. For a torch module, subclass Network or LightningModel."
                ) from None
    layout = json.dumps(("dict", items)).encode()
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, layout=np.frombuffer(layout, np.uint8), **arrays)
    return buffer.getvalue()


def load_state(model: Model, content: bytes) -> Model:
    # The model's package is already imported, so its own transformers are trusted too.
    trusted_prefixes = (*TRUSTED_TYPE_PREFIXES, type(model).__module__.partition(".")[0] + ".")
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        vars(model).update(_decode_value(json.loads(arrays["layout"].tobytes()), arrays, trusted_prefixes))
    return model


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> tuple[str, Any]:
    """Return a JSON-compatible (kind, payload) pair, and add binary payloads to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return "plain", value
    if type(value) in CONTAINER_TYPES.values():
        items = value.items() if isinstance(value, dict) else value
        return type(value).__name__, [_encode_value(item, arrays) for item in items]
    key = str(len(arrays))
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError("An array of dtype object cannot be saved without pickle")
        arrays[key] = value
        return "array", key
    if isinstance(value, bytes):
        arrays[key] = np.frombuffer(value, np.uint8)
        return "bytes", key
    if not any(base.__module__.startswith("sklearn.") for base in type(value).__mro__):
        raise TypeError(f"A {type(value).__name__} cannot be saved without pickle")
    import skops.io

    arrays[key] = np.frombuffer(skops.io.dumps(value), np.uint8)
    return "estimator", key


def _decode_value(encoded: list[Any], arrays: Any, trusted_prefixes: tuple[str, ...]) -> Any:
    kind, payload = encoded
    if kind == "plain":
        return payload
    if kind in CONTAINER_TYPES:
        return CONTAINER_TYPES[kind](_decode_value(item, arrays, trusted_prefixes) for item in payload)
    if kind == "array":
        return arrays[payload]
    content = arrays[payload].tobytes()
    return content if kind == "bytes" else _load_estimator(content, trusted_prefixes)


def _load_estimator(content: bytes, trusted_prefixes: tuple[str, ...]) -> Any:
    import skops.io

    _check_estimator_version(content)
    type_names = skops.io.get_untrusted_types(data=content)
    if rejected := [name for name in type_names if not name.startswith(trusted_prefixes)]:
        raise FitError(
            f"The estimator contains {', '.join(rejected)}, which cannot be loaded safely. "
            "Use types from scikit-learn, XGBoost or the model's own module."
        )
    return skops.io.loads(content, trusted=type_names)


def _check_estimator_version(content: bytes) -> None:
    """Check before loading, since another release's estimator can fail anywhere or predict wrong values."""
    installed = version("scikit-learn")

    def check_node(node: dict[str, Any]) -> dict[str, Any]:
        if "_sklearn_version" in node:
            stored = json.loads(node["_sklearn_version"]["content"])
            if stored.split(".")[:2] != installed.split(".")[:2]:
                raise EstimatorVersionError(
                    f"The stored estimator was fitted with scikit-learn {stored}, and {installed} is "
                    "installed. Run `dvc repro` to refit the model."
                )
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("schema.json"), object_hook=check_node)
