"""One module for each suite. Each has `measure_rows(rounds)`, which yields the rows of the table."""
