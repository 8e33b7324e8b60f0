"""The verdicts on the claims of student-lstm."""

import pandas as pd

from oilcast.evaluation.diagnostics import MAX_LAG_ORDER
from oilcast.reporting.summaries import SIGNIFICANCE, join_names
from oilcast.reporting.tables import format_pvalue
from oilcast.studies.results import Claim, Results
from oilcast.studies.student_lstm.scores import NETWORK, NETWORK_WITHOUT_DRIVERS

RELATIVE_TOLERANCE = 0.1  # for a published figure
MARGINAL_SIGNIFICANCE = 0.1


def evaluate_claims(results: Results, market: str) -> list[Claim]:
    table = results.to_wide_table()
    if "published_rmse" not in table:
        return [Claim("The paper's findings.", None, "It has none for this market.")]
    by_variant = {variant: rows.set_index("model") for variant, rows in table.groupby("variant")}
    scores, statistics = by_variant["test"], by_variant["returns"]
    mean_tests, magnitude_tests = by_variant["leads_return"], by_variant["leads_magnitude"]
    return [
        *_check_forecasts(scores),
        _check_degrees_of_freedom(scores.loc[NETWORK]),
        _check_direction_accuracy(scores.loc[NETWORK], statistics.loc[market, "rows"]),
        _check_lead(mean_tests, "ets", SIGNIFICANCE, "Carbon allowances lead the mean"),
        _check_lead(
            magnitude_tests, "ev", SIGNIFICANCE, "The electric-vehicle index (here DRIV) leads the magnitude"
        ),
        _check_lead(
            magnitude_tests, "ai", MARGINAL_SIGNIFICANCE, "The AI index marginally leads the magnitude"
        ),
        _check_no_lead(table[table["model"].isin(["gpr", "ai"]) & table["variant"].str.startswith("leads")]),
        *_check_sample(statistics, market, pd.concat([by_variant["aic"], by_variant["bic"]])),
    ]


def _is_significantly_better(scores: pd.DataFrame | pd.Series, test_name: str) -> pd.Series:
    return (scores[test_name] < 0) & (scores[f"{test_name}_p"] < SIGNIFICANCE)


def _check_forecasts(scores: pd.DataFrame) -> list[Claim]:
    network, fitted_models = scores.loc[NETWORK], scores.drop("no_change")
    best_magnitude_model = scores["rmse_abs"].drop(NETWORK_WITHOUT_DRIVERS).idxmin()
    better_on_mean, better_on_magnitude = (
        list(fitted_models.index[_is_significantly_better(fitted_models, test_name)])
        for test_name in ("dm_hist_mean", "dm_abs")
    )

    def describe_comparison(benchmark: str, test_name: str) -> str:
        pvalue = format_pvalue(network[f"{test_name}_p"])
        return (
            f"The network's RMSE of the absolute return is {network['rmse_abs']:.5f}, against "
            f"{scores.loc[benchmark, 'rmse_abs']:.5f} for {benchmark} (p {pvalue})."
        )

    return [
        Claim(
            "The mean return cannot be forecast.",
            not better_on_mean,
            f"Significantly better than the historical mean: {join_names(better_on_mean or ['no model'])}. "
            f"The network's out-of-sample R2 is {network['r2_oos']:+.3f}.",
        ),
        Claim(
            "The magnitude can be forecast.",
            bool(better_on_magnitude),
            "Significantly better than the historical mean: "
            f"{join_names(better_on_magnitude or ['no model'])}. "
            + describe_comparison("hist_mean", "dm_abs"),
        ),
        Claim(
            "The network forecasts the magnitude best.",
            best_magnitude_model == NETWORK,
            f"{describe_comparison('garch', 'dm_abs_garch')} The lowest is that of {best_magnitude_model}.",
        ),
        Claim(
            "The drivers improve the forecast of the magnitude (implied).",
            bool(_is_significantly_better(network, "dm_abs_alone")),
            f"{describe_comparison(NETWORK_WITHOUT_DRIVERS, 'dm_abs_alone')} "
            "It holds if there is a significant gain.",
        ),
    ]


def _check_degrees_of_freedom(network: pd.Series) -> Claim:
    from oilcast.models.networks.layers import StudentHead

    initial_value = StudentHead(1, 1).nu.item()
    is_near_published, is_near_initial = (
        bool(abs(network["nu"] / reference - 1) < RELATIVE_TOLERANCE)
        for reference in (network["published_nu"], initial_value)
    )
    evidence = f"Ours is {network['nu']:.2f}"
    if "nu_low" in network:
        evidence += f" ({network['nu_low']:.2f} to {network['nu_high']:.2f} by seed)"
    evidence += f"; it holds if that is within {RELATIVE_TOLERANCE:.0%}."
    if is_near_initial:
        evidence += f" Training stops near its initial value, {initial_value:.2f}; the paper states none."
    text = f"The tails have {network['published_nu']} degrees of freedom."
    return Claim(text, None if is_near_initial else is_near_published, evidence)


def _check_direction_accuracy(network: pd.Series, sample_size: float) -> Claim:
    published_count, published_accuracy = network["published_calls"], network["published_direction"]
    return Claim(
        f"The network predicts the direction on {published_accuracy:.2%} of days.",
        None if published_count > sample_size else bool(network["direction"] >= published_accuracy),
        f"The paper's confusion matrix counts {published_count:,.0f} days, and the whole sample has "
        f"{sample_size:,.0f}. On our test days the accuracy is {network['direction']:.1%} and the AUC "
        f"{network['auc']:.3f}.",
    )


def _check_lead(tests: pd.DataFrame, driver: str, significance: float, text: str) -> Claim:
    if driver not in tests.index:
        return Claim(f"{text}.", None, f"The protocol's drivers do not include {driver}.")
    pvalues = tests.loc[driver].filter(regex="^p_lag")
    return Claim(
        f"{text}, by Granger's F-test.",
        bool((pvalues < significance).any()),
        f"At lags 1 to {len(pvalues)} p is {join_names(map(format_pvalue, pvalues))}; it holds if one is "
        f"below {significance:g}. Corrected for heteroscedasticity and multiple testing, the lowest is "
        f"{format_pvalue(tests.loc[driver, 'p_robust_holm'])}.",
    )


def _check_no_lead(tests: pd.DataFrame) -> Claim:
    text = "No test of geopolitical risk or the AI index as a leader is significant."
    if tests.empty:
        return Claim(text, None, "The protocol's drivers include neither gpr nor ai.")
    pvalues = tests.set_index(["model", "variant"]).filter(regex="^p_lag").stack()
    driver, variant, lag = pvalues.idxmin()
    evidence = (
        f"Below {SIGNIFICANCE:g}: {(pvalues < SIGNIFICANCE).sum()} of {len(pvalues)} F-tests. The lowest p "
        f"is {format_pvalue(pvalues.min())}, for {driver} on the {variant.removeprefix('leads_')} at lag "
        f"{lag.removeprefix('p_lag')}."
    )
    return Claim(text, bool(pvalues.min() >= SIGNIFICANCE), evidence)


def _check_sample(statistics: pd.DataFrame, market: str, lag_orders: pd.DataFrame) -> list[Claim]:
    moments = {
        name: statistics.loc[market, [name, f"published_{name}"]].tolist()
        for name in ("deviation", "minimum", "skewness", "kurtosis")
    }
    minima = (f"{row.variant.upper()} is lowest at {row.lags:.0f}" for row in lag_orders.itertuples())
    return [
        Claim(
            "All the series are stationary.",
            bool((statistics["adf_p"] < SIGNIFICANCE).all()),
            f"The highest p of an ADF test is {format_pvalue(statistics['adf_p'].max())}.",
        ),
        Claim(
            f"AIC and BIC are lowest at {lag_orders['published_lags'].iloc[0]:.0f} lags.",
            bool((lag_orders["lags"] == lag_orders["published_lags"]).all()),
            f"{join_names(minima)}, of the orders up to {MAX_LAG_ORDER}.",
        ),
        Claim(
            "The statistics of WTI's returns describe these dates.",
            all(abs(value / published - 1) < RELATIVE_TOLERANCE for value, published in moments.values()),
            "Ours, then the paper's: "
            + "; ".join(
                f"{name} {value:.3g} and {published:.3g}" for name, (value, published) in moments.items()
            )
            + f". It holds if each is within {RELATIVE_TOLERANCE:.0%}.",
        ),
    ]
