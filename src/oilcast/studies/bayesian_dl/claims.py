"""The verdicts on the claims of bayesian-dl."""

import pandas as pd

from oilcast.evaluation.significance import adjust_pvalues
from oilcast.forecasting.table import TASK_COLUMNS
from oilcast.reporting.summaries import SIGNIFICANCE
from oilcast.reporting.tables import join_names
from oilcast.studies.results import NEARLY_ALL_FRACTION, Claim, Results

NAIVE_MODELS = ["no_change", "last_close"]
STATISTICS_TOLERANCE = 0.05  # relative, for a published mean or standard deviation


def evaluate_claims(results: Results) -> list[Claim]:
    table = results.to_wide_table()
    networks = table[~table["model"].isin([*NAIVE_MODELS, "prices"])]
    return [
        _check_tuning_gain(networks),
        _check_best_network(networks, "wti", "rnn", "The RNN is the best network for WTI."),
        _check_best_network(networks, "brent", "gru", "The GRU is the best network for Brent."),
        _check_skill(networks, table[table["model"] == "last_close"]),
        _check_price_statistics(table[table["model"] == "prices"]),
        _check_published_errors(networks),
    ]


def _check_tuning_gain(networks: pd.DataFrame) -> Claim:
    by_variant = networks.set_index([*TASK_COLUMNS, "model", "variant"]).unstack()
    ratios = by_variant["rmse", "tuned"] / by_variant["rmse", "default"]
    evidence = (
        f"It lowers the test RMSE in {(ratios < 1).sum()} of {len(ratios)} pairs, and the median change is "
        f"{ratios.median() - 1:+.1%}. Nearly every means {NEARLY_ALL_FRACTION:.0%} or more."
    )
    if "rmse_low" in networks:
        disjoint_count = (by_variant["rmse_high", "tuned"] < by_variant["rmse_low", "default"]).sum()
        evidence += f" In {disjoint_count}, the worst tuned seed beats the best default seed."
    holds = bool((ratios < 1).mean() >= NEARLY_ALL_FRACTION)
    return Claim("Tuning helps nearly every cell.", holds, evidence)


def _check_best_network(networks: pd.DataFrame, market: str, model: str, text: str) -> Claim:
    tuned = networks[(networks["market"] == market) & (networks["variant"] == "tuned")]
    if model not in set(tuned["model"]) or tuned["model"].nunique() < 2:
        return Claim(text, None, f"The protocol does not compare {model} with another network on {market}.")
    best_rows = tuned.loc[tuned.groupby("sampling", sort=False)["rmse"].idxmin()]
    names = join_names(f"{row.model} ({row.sampling})" for row in best_rows.itertuples())
    evidence = f"The lowest tuned RMSE is that of {names}. In the paper it is {model} at every sampling."
    return Claim(text, bool((best_rows["model"] == model).all()), evidence)


def _check_skill(networks: pd.DataFrame, last_closes: pd.DataFrame) -> Claim:
    statistics = networks["dm"]
    is_significant = adjust_pvalues(networks["dm_p"]) < SIGNIFICANCE
    better_count = (is_significant & (statistics < 0)).sum()
    worse_count = (is_significant & (statistics > 0)).sum()
    evidence = (
        f"The paper has no benchmark. Of {len(networks)} cells, {(statistics < 0).sum()} have a lower "
        f"squared error than the previous value. After Holm's correction {better_count} are better and "
        f"{worse_count} are worse."
    )
    keys = [*TASK_COLUMNS, "variant"]
    averages = networks.merge(last_closes[[*keys, "rmse"]], on=keys, suffixes=("", "_close"))
    if len(averages):
        errors = averages.reindex(columns=["rmse", "published_rmse"])
        reproduced_count, published_count = errors.lt(averages["rmse_close"], axis=0).sum()
        evidence += (
            f" Of {len(averages)} weekly and monthly cells, {reproduced_count} of ours and "
            f"{published_count} of the paper's beat the last daily price."
        )
    text = "The networks forecast better than no change (implied)."
    return Claim(text, bool(better_count > worse_count), evidence)


def _check_price_statistics(prices: pd.DataFrame) -> Claim:
    text = "The price statistics describe this sample."
    if "published_mean" not in prices:
        return Claim(text, None, "The paper has no statistics for these markets.")
    prices = prices.dropna(subset="published_mean")
    mean_matches, deviation_matches = (
        (prices[name] / prices[f"published_{name}"] - 1).abs() < STATISTICS_TOLERANCE
        for name in ("mean", "deviation")
    )
    market_matches = (mean_matches & deviation_matches).groupby(prices["market"]).any()
    comparisons = [
        f"{market}: {rows['published_mean'].iloc[0]} and {rows['published_deviation'].iloc[0]} in the paper, "
        + join_names(f"{row.mean:.2f} and {row.deviation:.2f} ({row.variant})" for row in rows.itertuples())
        for market, rows in prices.groupby("market", sort=False)
    ]
    evidence = f"Mean and deviation, to within {STATISTICS_TOLERANCE:.0%}. {'; '.join(comparisons)}."
    return Claim(text, bool(market_matches.all()), evidence)


def _check_published_errors(networks: pd.DataFrame) -> Claim:
    evidence = "The paper states no unit, window, default settings or search space."
    if "published_rmse" in networks:
        ratios = networks["rmse"] / networks["published_rmse"]
        medians = ratios.groupby(networks["sampling"], sort=False).median()
        evidence += (
            " On standardised prices the median of our RMSE over the paper's is "
            f"{join_names(f'{ratio:.2f} ({sampling})' for sampling, ratio in medians.items())}. In "
            f"{(networks['published_mad'] > networks['published_rmse']).sum()} published cells MAD is above "
            "RMSE, which is impossible for a mean absolute error."
        )
    return Claim("The errors are as published.", None, evidence)
