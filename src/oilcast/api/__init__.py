"""The Python API: a function for each command, and the types that a user's model needs.

Functions act on the workspace that contains the working directory. They import their dependencies when
called, so that importing this package costs little more than importing pandas.
"""

from oilcast.api._backtest import *
from oilcast.api._book import *
from oilcast.api._daily import *
from oilcast.api._data import *
from oilcast.api._evaluate import *
from oilcast.api._forecast import *
from oilcast.api._model import *
from oilcast.api._registry import *
from oilcast.api._serve import *
from oilcast.api._tune import *
from oilcast.api._workspace import *
