"""What every package may use: draws, threads, limits, ragged arrays and argument checks."""
