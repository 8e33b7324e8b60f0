"""Point models from scikit-learn and XGBoost, on the declared features."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from oilcast.features.history import History
from oilcast.models.base import Steps, normalize_importance
from oilcast.models.learner import Learner
from oilcast.models.tree_arrays import TreeArrays, flatten_trees, predict_trees

Fraction = Annotated[float, Field(gt=0, le=1)]
AtLeastTwo = Annotated[int, Field(ge=2)]


class Tabular[SettingsT: Learner.Settings](Learner[SettingsT]):
    # Overlapping targets are autocorrelated, and flexible estimators overfit them.
    uses_overlapping_targets: ClassVar[bool] = False

    @abstractmethod
    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> Any:
        """Fit the estimator of a block of `block_size` steps."""

    @abstractmethod
    def apply_estimator(self, estimator: Any, inputs: np.ndarray) -> np.ndarray: ...

    def get_importance(self, estimator: Any) -> np.ndarray | None:
        return None

    def fit_rows(self, history: History, rows: np.ndarray, steps: int) -> None:
        self.fit_scalers(history, rows)
        inputs, targets = self.build_inputs(history)[rows], self.build_targets(history)[rows]
        self.estimators = []
        for target, lead, block_size in zip(targets.T, self.settings.leads, self.block_sizes, strict=True):
            if lead - block_size < steps:
                stride = 1 if self.uses_overlapping_targets else block_size
                indices = np.flatnonzero(~np.isnan(target))[::stride]
                self.estimators.append(self.fit_estimator(inputs[indices], target[indices], block_size))
        if (weights := self.get_importance(self.estimators[0])) is not None:
            self.importance = normalize_importance(self.names, weights)

    def predict(self, history: History, origins: np.ndarray, steps: int) -> Steps:
        inputs = self.build_inputs(history)[origins]
        outputs = np.column_stack([self.apply_estimator(estimator, inputs) for estimator in self.estimators])
        return Steps(self.to_step_means(outputs.astype(float), history, origins))


class Linear[SettingsT: Learner.Settings = Any](Tabular[SettingsT]):
    space: ClassVar[dict[str, Any]] = {"target": ["scaled_returns", "returns"]}
    uses_overlapping_targets = True

    def create_regressor(self, block_size: int) -> Any:
        from sklearn.linear_model import LinearRegression

        return LinearRegression()

    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> np.ndarray:
        regressor = self.create_regressor(block_size).fit(inputs, target)
        return np.r_[regressor.intercept_, regressor.coef_]

    def apply_estimator(self, estimator: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return estimator[0] + inputs @ estimator[1:]

    def get_importance(self, estimator: np.ndarray) -> np.ndarray:
        return estimator[1:]


class Ridge(Linear["Ridge.Settings"]):
    class Settings(Learner.Settings):
        alpha: PositiveFloat = 10000.0

    space: ClassVar[dict[str, Any]] = {"alpha": {"low": 1.0, "high": 1e6, "log": True}}

    def create_regressor(self, block_size: int) -> Any:
        from sklearn import linear_model

        # Overlap divides the effective sample size by block_size.
        return linear_model.Ridge(self.settings.alpha * block_size)


class Svr(Tabular["Svr.Settings"]):
    class Settings(Learner.Settings):
        c: PositiveFloat = 0.03
        epsilon: NonNegativeFloat = 0.5
        gamma: PositiveFloat | Literal["scale"] = "scale"
        max_rows: PositiveInt = 2000  # the fit time is quadratic in the row count

    space: ClassVar[dict[str, Any]] = {
        "c": {"low": 0.001, "high": 10.0, "log": True},
        "epsilon": {"low": 0.05, "high": 1.5},
    }

    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> dict[str, Any]:
        from sklearn.svm import SVR

        settings = self.settings
        inputs, target = inputs[-settings.max_rows :], target[-settings.max_rows :]
        gamma = 1 / (inputs.shape[1] * inputs.var() or 1) if settings.gamma == "scale" else settings.gamma
        regressor = SVR(C=settings.c, epsilon=settings.epsilon, gamma=gamma).fit(inputs, target)
        weights, offset = regressor.dual_coef_[0], regressor.intercept_[0]
        return {"vectors": regressor.support_vectors_, "weights": weights, "offset": offset, "gamma": gamma}

    def apply_estimator(self, estimator: dict[str, Any], inputs: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        kernel = np.exp(-estimator["gamma"] * cdist(inputs, estimator["vectors"], "sqeuclidean"))
        return estimator["offset"] + np.einsum("ij,j->i", kernel, estimator["weights"])


class Trees[SettingsT: Trees.Settings](Tabular[SettingsT]):
    class Settings(Learner.Settings):
        trees: PositiveInt = 60
        depth: PositiveInt = 3
        min_leaf: PositiveInt = 60
        rows: Fraction = 0.5  # the fraction of examples sampled for each tree
        columns: Fraction = 0.5

    space: ClassVar[dict[str, Any]] = {
        "trees": {"low": 20, "high": 200, "log": True},
        "depth": {"low": 1, "high": 6},
        "min_leaf": {"low": 5, "high": 200, "log": True},
    }


class ScikitTrees[SettingsT: ScikitTrees.Settings](Trees[SettingsT]):
    class Settings(Trees.Settings):
        min_split: AtLeastTwo = 2
        columns: Fraction = 0.3

    def apply_estimator(self, estimator: TreeArrays, inputs: np.ndarray) -> np.ndarray:
        return predict_trees(estimator, inputs)

    def get_importance(self, estimator: TreeArrays) -> np.ndarray:
        return estimator["importance"]

    def get_tree_options(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "n_estimators": settings.trees,
            "max_depth": settings.depth,
            "min_samples_leaf": settings.min_leaf,
            "min_samples_split": settings.min_split,
            "max_features": settings.columns,
            "random_state": self.seed,
        }


class RandomForest(ScikitTrees["RandomForest.Settings"]):
    class Settings(ScikitTrees.Settings):
        depth: PositiveInt = 6
        rows: Fraction = 0.3
        bootstrap: bool = True

    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> TreeArrays:
        from sklearn.ensemble import RandomForestRegressor

        settings = self.settings
        sampling = {
            "bootstrap": settings.bootstrap,
            "max_samples": settings.rows if settings.bootstrap else None,
        }
        regressor = RandomForestRegressor(**self.get_tree_options(), **sampling).fit(inputs, target)
        return flatten_trees(regressor.estimators_, 1 / settings.trees) | {
            "importance": regressor.feature_importances_
        }


class Gbm(ScikitTrees["Gbm.Settings"]):
    class Settings(ScikitTrees.Settings):
        learning_rate: Fraction = 0.02

    space: ClassVar[dict[str, Any]] = Trees.space | {
        "learning_rate": {"low": 0.005, "high": 0.2, "log": True}
    }

    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> TreeArrays:
        from sklearn.ensemble import GradientBoostingRegressor

        boosting = {"learning_rate": self.settings.learning_rate, "subsample": self.settings.rows}
        regressor = GradientBoostingRegressor(**self.get_tree_options(), **boosting).fit(inputs, target)
        trees = flatten_trees(regressor.estimators_[:, 0], self.settings.learning_rate, target.mean())
        return trees | {"importance": regressor.feature_importances_}


class Xgboost(Trees["Xgboost.Settings"]):
    class Settings(Trees.Settings):
        trees: PositiveInt = 30
        learning_rate: Fraction = 0.03
        gamma: NonNegativeFloat = 0.0
        l1: NonNegativeFloat = 0.0
        l2: NonNegativeFloat = 1.0
        bins: AtLeastTwo = 32

    space: ClassVar[dict[str, Any]] = Gbm.space

    def fit_estimator(self, inputs: np.ndarray, target: np.ndarray, block_size: int) -> bytes:
        import xgboost

        settings = self.settings
        options = {
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "min_child_weight": settings.min_leaf,
            "subsample": settings.rows,
            "colsample_bytree": settings.columns,
            "gamma": settings.gamma,
            "alpha": settings.l1,
            "lambda": settings.l2,
            "max_bin": settings.bins,
            "seed": self.seed,
            "nthread": 1,
        }
        matrix = xgboost.QuantileDMatrix(inputs.astype(np.float32), target, max_bin=settings.bins, nthread=1)
        return bytes(xgboost.train(options, matrix, settings.trees).save_raw("ubj"))

    def apply_estimator(self, estimator: bytes, inputs: np.ndarray) -> np.ndarray:
        return _load_booster(estimator).inplace_predict(inputs.astype(np.float32))

    def get_importance(self, estimator: bytes) -> np.ndarray:
        gains = _load_booster(estimator).get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(len(self.names))])


def _load_booster(content: bytes) -> Any:
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=bytearray(content))
