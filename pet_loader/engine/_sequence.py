"""Plans a schedule's batches, has them executed, and delivers them or their errors in order."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from pet_loader.engine._execute import Executor, Ticket
from pet_loader.engine._producer import Batches
from pet_loader.engine._substitute import Substitutes
from pet_loader.engine._work import Batch
from pet_loader.errors import ImageError


def produce(batches: Iterator[Batch], executor: Executor) -> Batches:
    """Yields the batches. Run and close it in a thread of its own.

    A batch with a bad image is planned again and joins the back of the executor's queue. Those
    that finish meanwhile are held until it has come through.
    """
    source, monitor = executor.source, executor.watch.monitor
    substitutes = Substitutes(executor)
    again: deque[Ticket] = deque()
    held: dict[int, Ticket] = {}
    due = planned_so_far = outdated = 0

    def mended(ticket: Ticket) -> bool:
        nonlocal outdated
        if isinstance(ticket.error, ImageError) and not ticket.refreshed:
            # The cause may be a cached size. Batches that were planned with it share one refresh.
            if ticket.number >= outdated and source.on_image_error(ticket.error):
                outdated = planned_so_far
            if ticket.number < outdated:
                ticket.error, ticket.refreshed = None, True
                _plan([ticket], executor)
        if isinstance(ticket.error, ImageError):
            if ticket.refreshed:
                source.on_image_error(ticket.error)
            try:
                substitutes.replan(ticket)
            except Exception as fault:
                ticket.error = fault
        return ticket.error is None

    def planned() -> Iterator[Ticket]:
        nonlocal planned_so_far
        count = max(source.chunk_samples // source.batch_size, 1)
        tickets = (Ticket(*pair) for pair in enumerate(batches))
        while chunk := list(islice(tickets, count)):
            planned_so_far += len(chunk)
            with monitor.stage("plan"):
                _plan(chunk, executor)
            chunk.reverse()
            while chunk:
                ticket = chunk.pop()  # a delivered batch must not stay referenced from here
                if not mended(ticket):
                    held[ticket.number] = ticket
                    return
                yield ticket

    def feed() -> Iterator[Ticket]:
        while ticket := again.popleft() if again else next(fresh, None):
            yield ticket

    def finished() -> Batches:
        nonlocal due
        while ticket := held.pop(due, None):
            due += 1
            if ticket.error is not None:
                raise ticket.error
            substitutes.count(ticket)
            yield ticket.take_result()

    fresh = planned()
    with executor:
        while True:
            with closing(executor.run(feed())) as results:
                for ticket in results:
                    if ticket.error is not None and mended(ticket):
                        again.append(ticket)
                    else:
                        held[ticket.number] = ticket
                    yield from finished()
            yield from finished()
            if not again:
                return


def _plan(tickets: list[Ticket], executor: Executor) -> None:
    """Gives each ticket its work, or the error that is its own."""
    try:
        works = list(executor.source.plan([ticket.batch for ticket in tickets]))
    except Exception as error:
        if len(tickets) == 1:
            tickets[0].error = error
            return
        _plan(tickets[: len(tickets) // 2], executor)
        _plan(tickets[len(tickets) // 2 :], executor)
    else:
        for ticket, work in zip(tickets, works, strict=True):
            ticket.work = work
