"""The hedge that minimises expected shortfall on a matrix of paths, by skfolio's CVaR optimiser.

Usage: skfolio_cvar.py MATRIX_FILE CONFIDENCE MAX_SIZE
The first column is the exposure, whose weight is fixed at 1. Prints the sizes and the CPU seconds as JSON.
"""

import json
import sys
import time

import numpy as np
from skfolio import RiskMeasure
from skfolio.optimization import MeanRisk


def main() -> None:
    matrix, confidence, max_size = np.load(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
    trade_count = matrix.shape[1] - 1
    optimizer = MeanRisk(
        risk_measure=RiskMeasure.CVAR,
        cvar_beta=confidence,
        budget=None,
        min_weights=np.r_[1, np.zeros(trade_count)],
        max_weights=np.r_[1, np.full(trade_count, max_size)],
    )
    start_time = time.process_time()
    optimizer.fit(matrix)
    print(json.dumps({"sizes": optimizer.weights_[1:].tolist(), "seconds": time.process_time() - start_time}))


if __name__ == "__main__":
    main()
