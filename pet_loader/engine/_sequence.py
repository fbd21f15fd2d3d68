"""Plans a schedule's batches, has them executed, and delivers them or their errors in order."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from pet_loader.engine._execute import Executor, Ticket
from pet_loader.engine._planning import plan_batches
from pet_loader.engine._producer import Batches
from pet_loader.engine._schedule import Batch
from pet_loader.engine._substitute import Substitutes
from pet_loader.errors import ImageError


class Sequencer:
    """Keeps batches in order on their way through an executor.

    A batch with a bad image is planned again and joins the back of the executor's queue. Those
    that finish meanwhile are held until it has come through.
    """

    def __init__(self, executor: Executor):
        self._executor, self._recipe = executor, executor.recipe
        self._substitutes = Substitutes(executor)
        self._retries: deque[Ticket] = deque()
        self._held: dict[int, Ticket] = {}  # by number
        self._next_number = 0  # of the batch to deliver next
        self._planned_count = 0
        self._stale_count = 0  # so many were planned before cached sizes were last dropped

    def run(self, batches: Iterator[Batch]) -> Batches:
        """Yields the finished batches. Run and close it in a thread of its own."""
        fresh = self._planned(batches)
        with self._executor:
            while True:
                with closing(self._executor.run(self._retries_first(fresh))) as results:
                    for ticket in results:
                        if ticket.error is not None and self._recover(ticket):
                            self._retries.append(ticket)
                        else:
                            self._held[ticket.number] = ticket
                        yield from self._due()
                yield from self._due()
                if not self._retries:
                    return

    def _planned(self, batches: Iterator[Batch]) -> Iterator[Ticket]:
        """Yields tickets with their work, up to the first that cannot be planned."""
        per_chunk = max(self._recipe.chunk_samples // self._recipe.schedule.batch_size, 1)
        tickets = (Ticket(number, batch) for number, batch in enumerate(batches))
        while chunk := list(islice(tickets, per_chunk)):
            self._planned_count += len(chunk)
            with self._executor.watch.monitor.stage("plan"):
                self._plan(chunk)
            chunk.reverse()
            while chunk:
                ticket = chunk.pop()  # a delivered batch must not stay referenced from here
                if not self._recover(ticket):
                    self._held[ticket.number] = ticket
                    return
                yield ticket

    def _retries_first(self, fresh: Iterator[Ticket]) -> Iterator[Ticket]:
        while True:
            ticket = self._retries.popleft() if self._retries else next(fresh, None)
            if ticket is None:
                return
            yield ticket

    def _due(self) -> Batches:
        """Yields the held batches whose turn has come, or raises the error of one."""
        while ticket := self._held.pop(self._next_number, None):
            self._next_number += 1
            if ticket.error is not None:
                raise ticket.error
            self._substitutes.count(ticket)
            yield ticket.take_result()

    def _recover(self, ticket: Ticket) -> bool:
        """Tries to get a ticket past a bad image. Tells whether it is now free of errors."""
        if isinstance(ticket.error, ImageError) and not ticket.refreshed:
            # The cause may be a cached size. Drop those once for all the batches planned with them.
            if ticket.number >= self._stale_count and self._recipe.forget_sizes(ticket.error):
                self._stale_count = self._planned_count
            if ticket.number < self._stale_count:
                ticket.error, ticket.refreshed = None, True
                self._plan([ticket])
        if isinstance(ticket.error, ImageError):
            if ticket.refreshed:
                self._recipe.forget_sizes(ticket.error)
            try:
                self._substitutes.replan(ticket)
            except Exception as error:
                ticket.error = error
        return ticket.error is None

    def _plan(self, tickets: list[Ticket]) -> None:
        """Gives each ticket its work. On an error, bisects to find the tickets that cause it."""
        batches = [ticket.batch for ticket in tickets]
        try:
            works = plan_batches(self._recipe, self._executor.device, batches)
        except Exception as error:
            if len(tickets) == 1:
                tickets[0].error = error
                return
            self._plan(tickets[: len(tickets) // 2])
            self._plan(tickets[len(tickets) // 2 :])
        else:
            for ticket, work in zip(tickets, works, strict=True):
                ticket.work = work
