"""scikit-learn estimators in a model's saved state."""

import fractions

import numpy as np
import pytest
import sklearn.base
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, SplineTransformer, StandardScaler
from xgboost import XGBRegressor

from oilcast.errors import FitError
from oilcast.models.naive import HistoricalMean
from oilcast.models.state import EstimatorVersionError, dump_state, load_state

INPUTS = np.random.default_rng(0).normal(size=(80, 3))
TARGET = INPUTS @ [1.0, -2.0, 0.5]
INPUTS[::7, 1] = np.nan


class UserModel(HistoricalMean):
    pass


class Clipper(TransformerMixin, BaseEstimator):
    def fit(self, inputs, target=None):
        self.limit_ = np.nanstd(inputs)
        return self

    def transform(self, inputs):
        return inputs.clip(-self.limit_, self.limit_)


def dump_attribute(value):
    model = UserModel(UserModel.Settings(), 0)
    model.value = value
    return dump_state(model)


def load_attribute(content):
    return load_state(UserModel(UserModel.Settings(), 0), content).value


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "steps",
    [
        (SimpleImputer(add_indicator=True), StandardScaler(), Ridge()),
        (KNNImputer(), PCA(2), RandomForestRegressor(2)),
        (SimpleImputer(), SplineTransformer(), SelectKBest(f_regression, k=5), Ridge()),
        (SimpleImputer(), FunctionTransformer(np.tanh), KBinsDiscretizer(3), MLPRegressor(max_iter=2)),
        (ColumnTransformer([("first", SimpleImputer(), slice(0, 2))], remainder="passthrough"), Ridge()),
        (SimpleImputer(), GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=TimeSeriesSplit(2))),
        (
            TransformedTargetRegressor(
                HistGradientBoostingRegressor(max_iter=2), transformer=StandardScaler()
            ),
        ),
        (Clipper(), XGBRegressor(n_estimators=2, n_jobs=1)),
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_pipeline_predicts_the_same_after_loading(steps):
    pipeline = make_pipeline(*steps).fit(INPUTS, TARGET)
    loaded = load_attribute(dump_attribute(pipeline))
    np.testing.assert_array_equal(loaded.predict(INPUTS), pipeline.predict(INPUTS))


def test_estimator_from_another_minor_release_raises_a_version_error(monkeypatch):
    pipeline = make_pipeline(SimpleImputer(), Ridge()).fit(INPUTS, TARGET)
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.9.1")
        content = dump_attribute(pipeline)
    with pytest.raises(EstimatorVersionError, match=rf"scikit-learn 1\.9\.1, and {sklearn.__version__} is"):
        load_attribute(content)


def test_untrusted_type_is_not_loaded():
    with pytest.raises(FitError, match=r"fractions\.Fraction, which cannot be loaded safely"):
        load_attribute(dump_attribute(FunctionTransformer(fractions.Fraction)))


@pytest.mark.parametrize("value", [torch.nn.Linear(1, 1), np.array([None]), {1}])
def test_unsupported_attribute_is_named(value):
    with pytest.raises(FitError, match=r"Attribute 'value': .* cannot be saved without pickle"):
        dump_attribute({"nested": [value]})
