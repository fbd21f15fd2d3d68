"""Records what transforms choose for many samples, and lowers it to a program."""
