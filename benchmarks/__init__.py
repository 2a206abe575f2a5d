"""Speed, error and coverage beside other tools. Run a study with `python -m benchmarks.<name>`."""
