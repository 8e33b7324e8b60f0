"""scikit-learn's trees as plain arrays: skops takes as long to serialize a forest as to fit it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

type TreeArrays = dict[str, np.ndarray]


def flatten_trees(estimators: Sequence[Any], weight: float, offset: float = 0.0) -> TreeArrays:
    """Represent `offset + weight * sum(trees)`, with one node index across all trees."""
    trees = [estimator.tree_ for estimator in estimators]
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    left, right, feature, threshold, value = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    is_leaf = left < 0
    children = np.stack([left, right]) + np.repeat(roots, node_counts)
    return {
        "roots": roots,
        # A leaf is its own child, so every traversal can run to the maximum depth.
        "children": np.where(is_leaf, np.arange(len(left)), children),
        "feature": np.where(is_leaf, 0, feature),
        "threshold": threshold,
        "value": weight * value + offset / len(trees),
        "depth": np.array(max(tree.max_depth for tree in trees)),
    }


def predict_trees(trees: TreeArrays, inputs: np.ndarray) -> np.ndarray:
    inputs = inputs.astype(np.float32)  # scikit-learn compares thresholds with float32 inputs
    nodes = np.tile(trees["roots"], (len(inputs), 1))
    for _ in range(trees["depth"]):
        is_right = np.take_along_axis(inputs, trees["feature"][nodes], axis=1) > trees["threshold"][nodes]
        nodes = trees["children"][is_right.astype(int), nodes]
    return trees["value"][nodes].sum(axis=1)
