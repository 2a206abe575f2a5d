"""Text, notebook HTML, plots and the report, all drawn from results alone."""
