"""Real servers on loopback, for the tests and the benchmark. The Makefile installs them."""
