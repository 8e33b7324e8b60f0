# The paper's figures, by market, sampling, model and variant. No fit or search reads them.
title: "Crude Oil Prices Forecasting in the Energy Transition Era: Evidence from Geopolitical and Technological Drivers"
source: "A reproduction. Figures marked as the paper's are quoted from the paper of this title."
figures:
  wti daily hist_mean test: {rmse: 0.0195, mae: 0.0152, direction: 0.5, rmse_abs: 0.0148, mae_abs: 0.0112}
  wti daily arima test: {rmse: 0.0192, mae: 0.015, direction: 0.5083, rmse_abs: 0.0142, mae_abs: 0.0109}
  wti daily garch test: {rmse: 0.0196, mae: 0.0153, direction: 0.5037, rmse_abs: 0.0134, mae_abs: 0.0102}
  wti daily var test: {rmse: 0.0193, mae: 0.0151, direction: 0.5096, rmse_abs: 0.0139, mae_abs: 0.0107}
  wti daily student_lstm test: {rmse: 0.0201, mae: 0.0154, direction: 0.5275, rmse_abs: 0.0126, mae_abs: 0.0096,
    r2_oos: -0.159, auc: 0.54, precision: 0.523, recall: 0.518, f1: 0.52, nu: 4.24,
    calls: 1960}   # the total of its confusion matrix: 512, 468, 460 and 520
  wti daily wti returns: {deviation: 0.0215, minimum: -0.145, skewness: -0.42, kurtosis: 6.85, adf: -9.85}
  wti daily ets leads_return: {p_lag1: 0.005, p_lag2: 0.021, p_lag3: 0.022, p_lag4: 0.042, p_lag5: 0.075}
  wti daily ev leads_magnitude: {p_lag1: 0.060, p_lag2: 0.026, p_lag3: 0.044, p_lag4: 0.057, p_lag5: 0.076}
  wti daily lag_order aic: {lags: 4}
  wti daily lag_order bic: {lags: 4}
