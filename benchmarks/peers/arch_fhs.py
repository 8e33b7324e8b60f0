"""A book's VaR backtest by filtered historical simulation, written on arch alone.

Usage: arch_fhs.py DATA_DIRECTORY HORIZON START END PARAMETER_FILE OUTPUT_FILE MARKET=QUANTITY...
Each January's GARCH parameters are kept in PARAMETER_FILE, so a second run has warm fits.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from arch import arch_model

PATH_COUNT = 2048
LEVELS = np.arange(1, 100) / 100


def main() -> None:
    directory, horizon_text, start, end, parameter_file, output_file, *positions = sys.argv[1:]
    horizon, parameter_path = int(horizon_text), Path(parameter_file)
    quantities = {market: float(quantity) for market, quantity in (text.split("=") for text in positions)}
    columns = {
        market: pd.read_csv(Path(directory, f"{market}.csv"), index_col=0, parse_dates=True).iloc[:, 0]
        for market in quantities
    }
    prices = pd.concat(columns, axis=1, join="inner")[:end]
    returns = (100 * prices.diff() / prices.abs().shift()).dropna().clip(-25, 25)
    parameters = json.loads(parameter_path.read_text()) if parameter_path.exists() else {}
    tables = []
    for year in range(pd.Timestamp(start).year, returns.index[-1].year + 1):
        origins, pnl = returns.loc[str(year)].index, 0
        for market, quantity in quantities.items():
            model, key = arch_model(returns.loc[: str(year), market], dist="t"), f"{market} {year}"
            if key not in parameters:
                parameters[key] = model.fit(last_obs=origins[0], disp="off").params.tolist()
            # One seed draws the same past dates for every market, which keeps their dependence.
            forecast = model.fix(parameters[key]).forecast(
                horizon=horizon,
                start=origins[0],
                method="bootstrap",
                simulations=PATH_COUNT,
                random_state=np.random.RandomState(year),
            )
            growth = (1 + forecast.simulations.values / 100).prod(axis=2)
            pnl += quantity * prices.loc[origins, [market]].to_numpy() * (growth - 1)
        tables.append(pd.DataFrame(np.quantile(pnl, LEVELS, axis=1).T, origins, LEVELS.astype(str)))
    parameter_path.write_text(json.dumps(parameters))
    pd.concat(tables).to_parquet(output_file)


if __name__ == "__main__":
    main()
