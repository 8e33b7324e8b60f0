"""GARCH and GJR-GARCH. `arch` estimates them; forecasts need only the saved parameters."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from oilcast.errors import FitError
from oilcast.features.history import History
from oilcast.models.base import Model, Steps
from oilcast.models.levels import LEVELS

INITIAL_SHAPE_PARAMETERS = {"t": [7.0], "skewt": [7.0, 0.0], "normal": []}


class Garch(Model["Garch.Settings"]):
    class Settings(Model.Settings):
        mean: Literal["constant", "zero"] = "constant"
        distribution: Literal["t", "skewt", "normal"] = "t"

    space: ClassVar[dict[str, Any]] = {"mean": ["constant", "zero"], "distribution": ["t", "skewt"]}
    uses_features = False
    follows_curve = False
    extrapolates = True
    asymmetric: ClassVar[bool] = False

    def fit(self, history: History, steps: int) -> None:
        from arch import arch_model

        returns, settings = history.returns[1:], self.settings
        self.unit = returns.std()  # a stored name; the optimiser converges best at unit variance
        if self.unit == 0:
            raise FitError("The price is constant, so GARCH has no variance to fit.")
        variance = [0.01, 0.07, 0.01, 0.91] if self.asymmetric else [0.01, 0.07, 0.91]
        initial_values = [0.0, *variance] if settings.mean == "constant" else variance
        model: Any = arch_model(
            returns / self.unit, mean=settings.mean, o=int(self.asymmetric), dist=settings.distribution
        )
        # Typical starting values converge sooner. arch's own are the fallback.
        for start in (np.array(initial_values + INITIAL_SHAPE_PARAMETERS[settings.distribution]), None):
            result = model.fit(
                disp="off", starting_values=start, show_warning=False, options={"maxiter": 300}
            )
            if result.convergence_flag == 0:
                break
        else:
            raise FitError(f"The likelihood did not converge: {result.optimization_result.message}")
        self.parameters = result.params.to_dict()
        tail = result.params.to_numpy()[len(initial_values) :]
        self.shape = np.asarray(model.distribution.ppf(LEVELS, tail if len(tail) else None))

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        parameters = {"mu": 0.0, "gamma[1]": 0.0} | self.parameters
        mu, omega, alpha, gamma, beta = (
            parameters[n] for n in ("mu", "omega", "alpha[1]", "gamma[1]", "beta[1]")
        )
        shocks = history.returns / self.unit - mu
        innovations = omega + (alpha + gamma * (shocks < 0)) * shocks**2
        # The recursion is an exponentially weighted mean of the innovations, from the sample variance.
        weight = np.clip(1 - beta, 1e-9, 1)
        scaled = np.concatenate([[1.0], innovations[1:] / weight])
        variance = pd.Series(scaled).ewm(alpha=weight, adjust=False).mean().to_numpy()[origins, None]
        decay = min(alpha + gamma / 2 + beta, 1) ** np.arange(steps)
        path = variance * decay + omega * (np.cumsum(decay) - decay)
        # Under fat tails `mu` is the next return's centre. Compounded over a year it would be a false trend.
        return Steps(np.full(len(origins), mu * self.unit), np.sqrt(path) * self.unit, self.shape)


class Gjr(Garch):
    class Settings(Garch.Settings):
        distribution: Literal["t", "skewt", "normal"] = "skewt"

    follows_curve = True
    asymmetric = True
