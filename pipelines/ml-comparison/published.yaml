# The paper's figures, by market, sampling, model and variant. No fit or search reads them.
title: "Forecasting Crude Oil Prices: Insights from Machine Learning Approaches"
source: "A reproduction. Figures marked as the paper's are quoted from the paper of this title (doi 10.21203/rs.3.rs-8354755/v1)."
figures:
  brent daily linear train: {mse: 2.47118, rmse: 1.571999, mae: 1.064543, mape: 1.673229, r2: 0.995626}
  brent daily linear test: {mse: 2.409677, rmse: 1.552313, mae: 1.086515, mape: 1.66201, r2: 0.995546, dm: -18.548678}
  brent daily random_forest train: {mse: 0.721557, rmse: 0.849445, mae: 0.605434, mape: 0.937417, r2: 0.998723}
  brent daily random_forest test: {mse: 3.310095, rmse: 1.819367, mae: 1.36006, mape: 2.039885, r2: 0.993881, dm: -18.536257}
  brent daily svr train: {mse: 5.575188, rmse: 2.361184, mae: 1.276119, mape: 2.470044, r2: 0.990131}
  brent daily svr test: {mse: 5.5734, rmse: 2.360805, mae: 1.293814, mape: 2.298823, r2: 0.989698, dm: -18.552112}
  brent daily xgboost train: {mse: 2.213671, rmse: 1.487841, mae: 1.043201, mape: 1.65089, r2: 0.996081}
  brent daily xgboost test: {mse: 2.815016, rmse: 1.677801, mae: 1.186548, mape: 1.801803, r2: 0.994796, dm: -18.548297}
  brent daily gbm train: {mse: 1.830616, rmse: 1.353002, mae: 0.972099, mape: 1.488672, r2: 0.99676}
  brent daily gbm test: {mse: 2.592087, rmse: 1.609996, mae: 1.144261, mape: 1.739305, r2: 0.995209, dm: -18.545874}
  brent daily lstm train: {mse: 2.2788, rmse: 1.5096, mae: 1.1783, mape: 2.0, r2: 0.9958}
  brent daily lstm test: {mse: 7.0434, rmse: 2.6539, mae: 2.0139, mape: 2.17, r2: 0.9634, dm: 3.863}
  brent daily cnn train: {mse: 5.9133, rmse: 2.4317, mae: 1.1887, mape: 3.01, r2: 0.9892}
  brent daily cnn test: {mse: 5.8695, rmse: 2.4227, mae: 1.7265, mape: 1.86, r2: 0.9695, dm: -0.5173}
  brent daily coefficients train: {intercept: 0.1419, slope: 0.99764, r2: 0.9967}
