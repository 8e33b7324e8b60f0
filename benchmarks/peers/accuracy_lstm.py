"""neuralforecast's LSTM, one step ahead with a refit each January. Runs in the peers' environment.

Arguments: a CSV file of `date` and `return`, the first year to forecast, and the CSV file to write, which
gets each origin's quantiles of the next return at the levels given after it.
"""

import logging
import sys
import warnings

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import DistributionLoss
from neuralforecast.models import LSTM
from scipy import stats


def forecast_year(returns: pd.DataFrame, year: int, levels: np.ndarray) -> pd.DataFrame:
    origins = np.flatnonzero(returns["date"].dt.year == year)
    # One row past the year's last origin, as a placeholder for its target.
    values = np.append(100 * returns["return"].to_numpy()[: origins[-1] + 1], 0)
    series = pd.DataFrame({"unique_id": 0, "ds": np.arange(len(values)), "y": values})
    model = LSTM(
        h=1,
        input_size=min(30, origins[0] // 10),
        encoder_n_layers=1,
        encoder_hidden_size=64,
        loss=DistributionLoss("StudentT", level=[80], num_samples=10, return_params=True),
        valid_loss=DistributionLoss("StudentT", level=[80], num_samples=10),
        scaler_type="identity",
        learning_rate=0.003,
        windows_batch_size=256,
        max_steps=600,
        num_lr_decays=1,  # after the last step; torch rejects the step size of the default, no decay
        val_check_steps=25,
        early_stop_patience_steps=3,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    outputs = NeuralForecast([model], freq=1).cross_validation(
        series, n_windows=None, test_size=len(origins), val_size=origins[0] // 7, refit=False
    )
    df, loc, scale = (outputs[[f"LSTM-{name}"]].to_numpy() for name in ("df", "loc", "scale"))
    # Computed from the parameters, because neuralforecast's own quantiles are sampled.
    return pd.DataFrame(stats.t.ppf(levels, df, loc, scale) / 100, returns["date"].iloc[origins])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    input_file, first_year, output_file, *levels = sys.argv[1:]
    table = pd.read_csv(input_file, parse_dates=["date"])
    years = range(int(first_year), table["date"].iloc[-1].year + 1)
    pd.concat([forecast_year(table, year, np.array(levels, dtype=float)) for year in years]).to_csv(
        output_file
    )
