"""What can be tuned in a peer."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    """One way to run a peer.

    Attributes:
        workers: Processes or threads.
        prefetch: Batches ahead: for each worker of a `DataLoader`, and in all for the others.
        late: Whether batches travel as uint8, and are normalised once they are on the device.
    """

    workers: int
    prefetch: int = 2
    late: bool = False
