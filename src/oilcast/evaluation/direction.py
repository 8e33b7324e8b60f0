"""Scores of the predicted direction. A rise is the positive class; unchanged prices are excluded."""

import math

import numpy as np
import pandas as pd


def compute_direction_scores(
    change: np.ndarray, predicted_change: np.ndarray, probability_up: np.ndarray
) -> dict[str, float]:
    """A forecast of no change predicts no class, so it counts in the AUC alone."""
    actual, predicted = _get_class_labels(change, predicted_change)
    true_down, false_up, false_down, true_up = np.bincount(2 * actual + predicted, minlength=4).tolist()
    return {
        "accuracy": (true_up + true_down) / (len(actual) or math.nan),
        "precision": true_up / (true_up + false_up or math.nan),
        "recall": true_up / (true_up + false_down or math.nan),
        "f1": 2 * true_up / (2 * true_up + false_up + false_down or math.nan),
        "auc": _compute_auc(change, probability_up),
        "true_up": true_up,
        "false_up": false_up,
        "false_down": false_down,
        "true_down": true_down,
    }


def _compute_auc(change: np.ndarray, probability_up: np.ndarray) -> float:
    """Mann and Whitney's statistic, which saves a leaderboard the import of scikit-learn."""
    is_rise, ranks = change[change != 0] > 0, pd.Series(probability_up[change != 0].round(12)).rank()
    rise_count, fall_count = int(is_rise.sum()), int((~is_rise).sum())
    return (ranks[is_rise].sum() - rise_count * (rise_count + 1) / 2) / (rise_count * fall_count or math.nan)


def compute_roc_curve(change: np.ndarray, probability_up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates for a decreasing threshold. NaN if only one class occurs."""
    from sklearn.metrics import roc_curve

    is_rise = change[change != 0] > 0
    if is_rise.all() or not is_rise.any():
        return np.full(2, np.nan), np.full(2, np.nan)
    # Rounding turns probabilities that differ by floating-point error into ties.
    return roc_curve(is_rise, probability_up[change != 0].round(12))[:2]


def run_pesaran_timmermann_test(change: np.ndarray, predicted_change: np.ndarray) -> float:
    """The one-sided p-value of predictions that are independent of outcomes, which must not overlap."""
    actual, predicted = _get_class_labels(change, predicted_change)
    if len(actual) == 0 or actual.var() == 0 or predicted.var() == 0:
        return math.nan
    row_count = len(actual)
    expected_accuracy = actual.mean() * predicted.mean() + (1 - actual.mean()) * (1 - predicted.mean())
    variance = 4 * actual.var() * predicted.var() * (row_count - 1) / row_count**2
    return math.erfc((np.mean(actual == predicted) - expected_accuracy) / math.sqrt(2 * variance)) / 2


def _get_class_labels(change: np.ndarray, predicted_change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    has_direction = (change != 0) & (predicted_change != 0)
    return change[has_direction] > 0, predicted_change[has_direction] > 0
