"""Runs one side of a job in that side's environment, and prints a line of JSON for each run.

The first run includes the imports. Each run reads its data again and caches nothing.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.task import SweepResult, Task


def main() -> None:
    output = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print to standard output
    warnings.simplefilter("ignore")
    request = json.loads(sys.argv[1])
    function = resolve_name(request["function"])
    for settings in request["runs"]:
        task = Task(Path(request["data_directory"]), range(*request["years"]))
        start_time = time.perf_counter()
        result = function(task, **settings)
        measurement = {"seconds": time.perf_counter() - start_time}
        if isinstance(result, SweepResult):
            measurement["trials_per_second"] = result.trials_per_second
            result = result.quantiles
        print(json.dumps(measurement | {"crps": task.compute_crps(result)}), file=output)


if __name__ == "__main__":
    main()
