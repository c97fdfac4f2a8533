"""The estimators: they validate, choose a bandwidth, call down and set attributes."""
