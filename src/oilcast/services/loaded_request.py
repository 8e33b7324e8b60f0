"""A request on a book whose models are already loaded, as in the report and on the server."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from oilcast.errors import OilcastError, suggest_name
from oilcast.markets.definitions import Sampling
from oilcast.production.live import LiveModel, LiveTask
from oilcast.services.book import BookRequest


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedRequest(BookRequest):
    """`tasks` replace the registry, so that a promotion cannot mix two versions in one result."""

    tasks: Sequence[LiveTask]  # each market's finest sampling first
    used_models: dict[str, LiveModel] = field(default_factory=dict)  # by market, as they are loaded

    def load_models(self, markets: Iterable[str], sampling: Sampling | None = None) -> dict[str, LiveModel]:
        if self.model:
            return super().load_models(markets, sampling)
        if self.as_of:
            models = super().load_models(markets, sampling)
        else:
            models = {market: self._select_model(market, sampling) for market in sorted(set(markets))}
        self.used_models.update(models)
        return models

    def _select_model(self, market: str, sampling: Sampling | None) -> LiveModel:
        models = {task: model for model, task in self.tasks if model.market == market}
        if not models:
            known = dict.fromkeys(model.market for model, _ in self.tasks)
            raise OilcastError(f"market={market!r} has no champion. {suggest_name(market, known)}")
        return models[sampling if sampling in models else next(iter(models))]
