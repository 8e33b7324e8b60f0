"""The types that a user's model needs."""

from oilcast.errors import OilcastError
from oilcast.features.history import History
from oilcast.models.base import Model, Steps
from oilcast.models.levels import LEVELS
from oilcast.models.networks.lightning_model import LightningModel
from oilcast.models.networks.model import Network
from oilcast.params.base import Strict as Settings

__all__ = ["LEVELS", "History", "LightningModel", "Model", "Network", "OilcastError", "Settings", "Steps"]
