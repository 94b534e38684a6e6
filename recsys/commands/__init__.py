"""One function for each subcommand: turn options into library calls, and print the result."""
