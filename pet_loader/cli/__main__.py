"""Runs `pet-loader` from a checkout, as `python -m pet_loader.cli`."""

import sys

from pet_loader.cli import main

sys.exit(main())
