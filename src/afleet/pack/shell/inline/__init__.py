"""Static analysis of short Python and Node programs that are given on a command line."""
