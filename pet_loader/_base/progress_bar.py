"""A progress bar that leaves no thread behind."""

from tqdm import tqdm


class Progress(tqdm):
    """tqdm, without the monitoring thread that would outlive it."""

    monitor_interval = 0
