# The paper's figures, by market, sampling, model and variant. No fit or search reads them.
title: "Improving Deep Learning Models by Bayesian Optimization to Predict Crude Oil Prices"
source: "A reproduction. Figures marked as the paper's are quoted from the paper of this title."
figures:
  wti daily cnn default: {rmse: 0.08518, mad: 0.04424, mape: 29.06}
  wti daily cnn tuned: {rmse: 0.08072, mad: 0.04639, mape: 32.2}
  wti daily rnn default: {rmse: 0.07892, mad: 0.04338, mape: 27.75}
  wti daily rnn tuned: {rmse: 0.07338, mad: 0.04029, mape: 25.75}
  wti daily lstm default: {rmse: 0.18784, mad: 0.13301, mape: 50.97}
  wti daily lstm tuned: {rmse: 0.0777, mad: 0.04461, mape: 32.14}
  wti daily gru default: {rmse: 0.07671, mad: 0.04355, mape: 32.63}
  wti daily gru tuned: {rmse: 0.07462, mad: 0.0424, mape: 28.61}
  wti weekly cnn default: {rmse: 0.16538, mad: 0.11613, mape: 53.37}
  wti weekly cnn tuned: {rmse: 0.12163, mad: 0.08267, mape: 38.98}
  wti weekly rnn default: {rmse: 0.11364, mad: 0.07858, mape: 52.14}
  wti weekly rnn tuned: {rmse: 0.06764, mad: 0.07191, mape: 27.85}
  wti weekly lstm default: {rmse: 0.14179, mad: 0.10199, mape: 49.55}
  wti weekly lstm tuned: {rmse: 0.13478, mad: 0.099214, mape: 34.85}
  wti weekly gru default: {rmse: 0.10912, mad: 0.07583, mape: 50.79}
  wti weekly gru tuned: {rmse: 0.09902, mad: 0.07304, mape: 38.28}
  wti monthly cnn default: {rmse: 0.33162, mad: 0.23227, mape: 56.16}
  wti monthly cnn tuned: {rmse: 0.11325, mad: 0.16383, mape: 46.0}
  wti monthly rnn default: {rmse: 0.13872, mad: 0.16821, mape: 46.06}
  wti monthly rnn tuned: {rmse: 0.07616, mad: 0.06772, mape: 29.82}
  wti monthly lstm default: {rmse: 0.31002, mad: 0.22913, mape: 50.36}
  wti monthly lstm tuned: {rmse: 0.25095, mad: 0.17825, mape: 37.36}
  wti monthly gru default: {rmse: 0.24242, mad: 0.17573, mape: 50.07}
  wti monthly gru tuned: {rmse: 0.23847, mad: 0.18848, mape: 35.73}
  brent daily cnn default: {rmse: 0.0668, mad: 0.04412, mape: 43.3}
  brent daily cnn tuned: {rmse: 0.05688, mad: 0.03834, mape: 40.22}
  brent daily rnn default: {rmse: 0.05792, mad: 0.03864, mape: 38.4}
  brent daily rnn tuned: {rmse: 0.05396, mad: 0.03651, mape: 37.98}
  brent daily lstm default: {rmse: 0.06837, mad: 0.04792, mape: 43.05}
  brent daily lstm tuned: {rmse: 0.05457, mad: 0.04355, mape: 34.34}
  brent daily gru default: {rmse: 0.05412, mad: 0.037, mape: 37.05}
  brent daily gru tuned: {rmse: 0.05304, mad: 0.03585, mape: 30.48}
  brent weekly cnn default: {rmse: 0.16253, mad: 0.11734, mape: 54.01}
  brent weekly cnn tuned: {rmse: 0.10379, mad: 0.07527, mape: 40.8}
  brent weekly rnn default: {rmse: 0.23467, mad: 0.17599, mape: 55.0}
  brent weekly rnn tuned: {rmse: 0.10575, mad: 0.07544, mape: 33.76}
  brent weekly lstm default: {rmse: 0.13512, mad: 0.09656, mape: 55.57}
  brent weekly lstm tuned: {rmse: 0.10641, mad: 0.07573, mape: 36.17}
  brent weekly gru default: {rmse: 0.10667, mad: 0.07602, mape: 44.66}
  brent weekly gru tuned: {rmse: 0.07888, mad: 0.0702, mape: 25.95}
  brent monthly cnn default: {rmse: 0.13639, mad: 0.2502, mape: 66.33}
  brent monthly cnn tuned: {rmse: 0.12742, mad: 0.16888, mape: 45.04}
  brent monthly rnn default: {rmse: 0.05464, mad: 0.03771, mape: 43.21}
  brent monthly rnn tuned: {rmse: 0.03467, mad: 0.07599, mape: 38.0}
  brent monthly lstm default: {rmse: 0.16197, mad: 0.14242, mape: 45.75}
  brent monthly lstm tuned: {rmse: 0.06279, mad: 0.09332, mape: 38.66}
  brent monthly gru default: {rmse: 0.03739, mad: 0.07497, mape: 44.06}
  brent monthly gru tuned: {rmse: 0.0315, mad: 0.06136, mape: 31.03}
  # The paper does not say which span these describe, so they stand beside both.
  wti daily prices all: {mean: 68.19, deviation: 18.54, skewness: -0.14, kurtosis: 1.02}
  wti daily prices test: {mean: 68.19, deviation: 18.54, skewness: -0.14, kurtosis: 1.02}
  brent daily prices all: {mean: 73.01, deviation: 19.26, skewness: -0.14, kurtosis: 0.87}
  brent daily prices test: {mean: 73.01, deviation: 19.26, skewness: -0.14, kurtosis: 0.87}
