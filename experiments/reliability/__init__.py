"""The experiments of "Reliable Post hoc Explanations" (Slack, Hilgard, Singh and Lakkaraju, 2021).

Each module is one command, such as `python -m experiments.reliability.calibration`. The photographs are the
tabulated games of `python -m benchmarks.baseline.build_games`.
"""
