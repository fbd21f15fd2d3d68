"""Two simulated CUDA devices, under which the product's GPU path runs unchanged on the host.

`site/` on PYTHONPATH switches them on for a process and its children; `environment` gives that.
It patches torch and DALI for the whole process.
`docs/development/testing.md` says what it can and cannot show.
"""

import os
from pathlib import Path

SITE = Path(__file__).resolve().parent / "site"
NAME = "Simulated GPU"


def environment():
    """Returns the variables of a process that has the simulated devices."""
    path = [str(SITE), *filter(None, [os.getenv("PYTHONPATH")])]
    return {
        **os.environ,
        "CUDA_VISIBLE_DEVICES": "0,1",
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(path)),
    }


def is_active():
    import torch

    return torch.cuda.is_available() and torch.cuda.get_device_name(0) == NAME
