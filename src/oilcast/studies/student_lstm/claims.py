"""The verdicts on the claims of student-lstm."""

from oilcast.evaluation.diagnostics import MAX_LAG_ORDER
from oilcast.reporting.summaries import SIGNIFICANCE
from oilcast.reporting.tables import format_pvalue, join_names
from oilcast.studies.results import Claim, Results
from oilcast.studies.scores import Scores
from oilcast.studies.student_lstm.scores import NETWORK, NETWORK_WITHOUT_DRIVERS

RELATIVE_TOLERANCE = 0.1  # for a published figure
MARGINAL_SIGNIFICANCE = 0.1


def evaluate_claims(results: Results, market: str) -> list[Claim]:
    scores, statistics = results.select_variant("test"), results.select_variant("returns")
    if "published_rmse" not in scores[NETWORK]:
        return [Claim("The paper's findings.", None, "It has none for this market.")]
    mean_tests, magnitude_tests = map(results.select_variant, ("leads_return", "leads_magnitude"))
    lag_orders = {name: results.select_variant(name)["lag_order"] for name in ("aic", "bic")}
    return [
        *_check_forecasts(scores),
        _check_degrees_of_freedom(scores[NETWORK]),
        _check_direction_accuracy(scores[NETWORK], statistics[market]["rows"]),
        _check_lead(mean_tests, "ets", SIGNIFICANCE, "Carbon allowances lead the mean"),
        _check_lead(
            magnitude_tests, "ev", SIGNIFICANCE, "The electric-vehicle index (here DRIV) leads the magnitude"
        ),
        _check_lead(
            magnitude_tests, "ai", MARGINAL_SIGNIFICANCE, "The AI index marginally leads the magnitude"
        ),
        _check_no_lead({"return": mean_tests, "magnitude": magnitude_tests}),
        *_check_sample(statistics, market, lag_orders),
    ]


def _is_significantly_better(scores: Scores, test_name: str) -> bool:
    return scores[test_name] < 0 and scores[f"{test_name}_p"] < SIGNIFICANCE


def _get_lag_pvalues(scores: Scores) -> dict[str, float]:
    return {name.removeprefix("p_lag"): value for name, value in scores.items() if name.startswith("p_lag")}


def _check_forecasts(scores: dict[str, Scores]) -> list[Claim]:
    network, candidates = scores[NETWORK], [name for name in scores if name != NETWORK_WITHOUT_DRIVERS]
    best_magnitude_model = min(candidates, key=lambda name: scores[name]["rmse_abs"])
    better_on_mean, better_on_magnitude = (
        [name for name in scores if name != "no_change" and _is_significantly_better(scores[name], test_name)]
        for test_name in ("dm_hist_mean", "dm_abs")
    )

    def describe_comparison(benchmark: str, test_name: str) -> str:
        pvalue = format_pvalue(network[f"{test_name}_p"])
        return (
            f"The network's RMSE of the absolute return is {network['rmse_abs']:.5f}, against "
            f"{scores[benchmark]['rmse_abs']:.5f} for {benchmark} (p {pvalue})."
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
            _is_significantly_better(network, "dm_abs_alone"),
            f"{describe_comparison(NETWORK_WITHOUT_DRIVERS, 'dm_abs_alone')} "
            "It holds if there is a significant gain.",
        ),
    ]


def _check_degrees_of_freedom(network: Scores) -> Claim:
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


def _check_direction_accuracy(network: Scores, sample_size: float) -> Claim:
    published_count, published_accuracy = network["published_calls"], network["published_direction"]
    return Claim(
        f"The network predicts the direction on {published_accuracy:.2%} of days.",
        None if published_count > sample_size else network["direction"] >= published_accuracy,
        f"The paper's confusion matrix counts {published_count:,.0f} days, and the whole sample has "
        f"{sample_size:,.0f}. On our test days the accuracy is {network['direction']:.1%} and the AUC "
        f"{network['auc']:.3f}.",
    )


def _check_lead(tests: dict[str, Scores], driver: str, significance: float, text: str) -> Claim:
    if driver not in tests:
        return Claim(f"{text}.", None, f"The protocol's drivers do not include {driver}.")
    pvalues = _get_lag_pvalues(tests[driver]).values()
    return Claim(
        f"{text}, by Granger's F-test.",
        min(pvalues) < significance,
        f"At lags 1 to {len(pvalues)} p is {join_names(map(format_pvalue, pvalues))}; it holds if one is "
        f"below {significance:g}. Corrected for heteroscedasticity and multiple testing, the lowest is "
        f"{format_pvalue(tests[driver]['p_robust_holm'])}.",
    )


def _check_no_lead(tests_by_quantity: dict[str, dict[str, Scores]]) -> Claim:
    text = "No test of geopolitical risk or the AI index as a leader is significant."
    tests = [
        (pvalue, f"{driver} on the {quantity} at lag {lag}")
        for quantity, by_driver in tests_by_quantity.items()
        for driver in by_driver.keys() & {"gpr", "ai"}
        for lag, pvalue in _get_lag_pvalues(by_driver[driver]).items()
    ]
    if not tests:
        return Claim(text, None, "The protocol's drivers include neither gpr nor ai.")
    (lowest, label), count = min(tests), sum(pvalue < SIGNIFICANCE for pvalue, _ in tests)
    evidence = f"Below {SIGNIFICANCE:g}: {count} of {len(tests)} F-tests."
    return Claim(text, not count, f"{evidence} The lowest p is {format_pvalue(lowest)}, for {label}.")


def _check_sample(statistics: dict[str, Scores], market: str, lag_orders: dict[str, Scores]) -> list[Claim]:
    moments = {
        name: (statistics[market][name], statistics[market][f"published_{name}"])
        for name in ("deviation", "minimum", "skewness", "kurtosis")
    }
    highest_pvalue = max(scores["adf_p"] for scores in statistics.values())
    minima = (f"{name.upper()} is lowest at {scores['lags']:.0f}" for name, scores in lag_orders.items())
    return [
        Claim(
            "All the series are stationary.",
            highest_pvalue < SIGNIFICANCE,
            f"The highest p of an ADF test is {format_pvalue(highest_pvalue)}.",
        ),
        Claim(
            f"AIC and BIC are lowest at {lag_orders['aic']['published_lags']:.0f} lags.",
            all(scores["lags"] == scores["published_lags"] for scores in lag_orders.values()),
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
