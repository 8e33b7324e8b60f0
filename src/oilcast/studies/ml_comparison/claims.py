"""The verdicts on the claims of ml-comparison."""

from collections.abc import Mapping

import pandas as pd

from oilcast.reporting.summaries import SIGNIFICANCE
from oilcast.reporting.tables import join_names
from oilcast.studies.results import NEARLY_ALL_FRACTION, Claim, Results

# By variant suffix.
SPLIT_LABELS = {"": "chronological", "-shuffled": "shuffled"}
SETTINGS_LABELS = {"": "the paper's parameters", "-searched": "a new search"}
TERMS = ("intercept", "slope")
MAX_VARIANCE_RATIO = 1.1  # between implied test variances that count as equal

type TestScores = Mapping[tuple[str, str], pd.DataFrame]  # by split suffix and settings suffix


def evaluate_claims(results: Results) -> list[Claim]:
    table = results.to_wide_table()
    if "published_rmse" not in table:
        return [Claim("The paper's findings.", None, "It has none for this market and these models.")]
    paper_models = table[table["published_rmse"].notna()].set_index("model")
    test_scores = {
        (split, settings): rows
        for split in SPLIT_LABELS
        for settings in SETTINGS_LABELS
        if len(rows := paper_models[paper_models["variant"] == f"test{split}{settings}"])
    }
    naive_scores = table[table["model"] == "no_change"].set_index("variant")
    return [
        _check_lowest_rmse(test_scores, "linear", None, "Linear regression is the best model."),
        _check_lowest_rmse(test_scores, "lstm", ["lstm", "cnn"], "The LSTM is the better network."),
        _check_skill(test_scores),
        _check_common_test_set(test_scores["", ""], naive_scores),
        _check_coefficients(table[table["model"] == "coefficients"]),
    ]


def _check_lowest_rmse(test_scores: TestScores, model: str, candidates: list[str] | None, text: str) -> Claim:
    errors_by_variant = {
        variant: errors
        for variant, rows in test_scores.items()
        if model in (errors := rows["rmse"].reindex(candidates or rows.index).dropna()) and len(errors) > 1
    }
    if not errors_by_variant:
        return Claim(text, None, f"The protocol does not compare {model} with another model.")
    descriptions: dict[str, list[str]] = {}
    for (split, settings), errors in errors_by_variant.items():
        comparison = "" if errors.idxmin() == model else f" against {errors[model]:.3f}"
        descriptions.setdefault(SETTINGS_LABELS[settings], []).append(
            f"{errors.idxmin()} on the {SPLIT_LABELS[split]} split ({errors.min():.3f}{comparison})"
        )
    holds = all(
        errors.idxmin() == model for (_, settings), errors in errors_by_variant.items() if not settings
    )
    evidence = " ".join(f"With {label}: {join_names(parts)}." for label, parts in descriptions.items())
    return Claim(text, holds, f"The lowest test RMSE decides. {evidence} The verdict ignores the search.")


def _check_skill(test_scores: TestScores) -> Claim:
    tests = pd.concat(test_scores.values())
    is_significant = tests["dm_p"] < SIGNIFICANCE
    better_count = (is_significant & (tests["dm"] < 0)).sum()
    worse_count = (is_significant & (tests["dm"] > 0)).sum()
    shuffled = test_scores["-shuffled", ""]
    evidence = (
        f"In {len(tests)} tests against the previous price, {better_count} are significantly better and "
        f"{worse_count} significantly worse. Against the previous row of the shuffled test set, an unrelated "
        f"day, the median statistic is {shuffled['dm_row_above'].median():.1f}; "
        f"the paper's is {shuffled['published_dm'].median():.1f}."
    )
    holds = bool(better_count >= NEARLY_ALL_FRACTION * len(tests))
    return Claim("Nearly all models beat the naive forecast.", holds, evidence)


def _check_common_test_set(scores: pd.DataFrame, naive_scores: pd.DataFrame) -> Claim:
    variances = scores["published_mse"] / (1 - scores["published_r2"])
    groups = join_names(
        f"{variance:.0f} ({join_names(group.index)})"
        for variance, group in variances.groupby(variances.round())
    )
    evidence = (
        f"The published MSE and R2 imply a variance of the test prices of {groups}. Ours is "
        f"{naive_scores.loc['test-shuffled', 'variance']:.0f} shuffled and "
        f"{naive_scores.loc['test', 'variance']:.0f} chronological."
    )
    holds = bool(variances.max() < MAX_VARIANCE_RATIO * variances.min())
    return Claim("All models are compared on one test set (implied).", holds, evidence)


def _check_coefficients(fits: pd.DataFrame) -> Claim:
    intercept_matches, slope_matches = (
        fits[f"published_{term}"].between(fits[f"{term}_from"], fits[f"{term}_to"]) for term in TERMS
    )
    matches, first_fit = intercept_matches & slope_matches, fits.iloc[0]
    descriptions = [
        f"{SPLIT_LABELS[str(row.variant).removeprefix('train')]}, {row.intercept:.4f} and {row.slope:.5f}, "
        f"whose 95% intervals {'contain' if is_match else 'do not contain'} the paper's"
        for row, is_match in zip(fits.itertuples(), matches, strict=True)
    ]
    text = (
        f"Least squares has intercept {first_fit['published_intercept']} "
        f"and slope {first_fit['published_slope']}."
    )
    return Claim(text, bool(matches.any()), f"On the training rows: {'; '.join(descriptions)}.")
