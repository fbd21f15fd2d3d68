"""What `pet-loader check` finds."""

import contextlib
import statistics
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pet_loader._base import faults
from pet_loader._base.dropped import Dropped
from pet_loader.cli._advice import ADVICE, kind_of
from pet_loader.cli._terminal import counted, described
from pet_loader.errors import DataWarning, printable

_EXAMPLES = 5
_CLASSES_AT_EACH_END = 5


@dataclass(kw_only=True)
class Problem:
    """All the faults of one kind in one place. An error would stop a run.

    `places` has the "path" and the "record" of every fault, where `examples` has a few messages.
    """

    where: str
    severity: str
    kind: str
    count: int = 0
    examples: list[str] = field(default_factory=list)
    advice: str
    places: list[dict[str, str | None]] = field(default_factory=list)


@dataclass(kw_only=True)
class Contents:
    """What a dataset holds. `classes` has the name and the number of `unit` of each label."""

    where: str
    samples: int
    files_read: int
    unit: str = "objects"
    classes: list[tuple[str, int]] = field(default_factory=list)
    dropped: Sequence[Dropped] = ()


@dataclass(kw_only=True)
class Padding:
    """The share of each of a loader's first batches that is padding."""

    where: str
    shares: list[float]


@dataclass(repr=False)
class Report:
    """The findings so far. It prints as the command's text."""

    problems: list[Problem] = field(default_factory=list)
    datasets: list[Contents] = field(default_factory=list)
    padding: list[Padding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()

    def __repr__(self) -> str:
        errors, doubts = (counted(self.total(kind), kind) for kind in ("error", "warning"))
        return "\n".join([*map(printable, _lines(self)), f"{errors} and {doubts}."])

    def total(self, severity: str) -> int:
        """Returns the number of faults that are an "error", or a "warning"."""
        return sum(problem.count for problem in self.problems if problem.severity == severity)

    def add(self, where: str, severity: str, fault: BaseException) -> None:
        """Counts an error or a warning, as all the records that it stands for, but only once."""
        message, kind = described(fault), kind_of(fault)
        if (where, severity, message) in self._seen:
            return
        self._seen.add((where, severity, message))
        key = where, severity, kind
        problem = next((p for p in self.problems if (p.where, p.severity, p.kind) == key), None)
        if problem is None:
            advice = ADVICE.get(kind, ADVICE["other"])
            problem = Problem(where=where, severity=severity, kind=kind, advice=advice)
            self.problems.append(problem)
        problem.count += getattr(fault, "_count", 1)
        location = {key: getattr(fault, key, None) for key in ("path", "record")}
        if any(location.values()):
            problem.places.append({key: value and str(value) for key, value in location.items()})
        if len(problem.examples) < _EXAMPLES:
            problem.examples.append(message)

    def advise(self, advice: Mapping[str, str]) -> None:
        """Replaces the advice of some kinds, in the problems so far."""
        for problem in self.problems:
            problem.advice = advice.get(problem.kind, problem.advice)

    def add_classes(
        self, contents: Contents, unit: str, counts: Mapping[int, int], names: Sequence[str]
    ) -> None:
        """Notes a dataset with its count of each label. A name without any counts as 0."""
        every = Counter(dict.fromkeys(range(len(names)), 0) | dict(counts))
        contents.unit = unit
        contents.classes = [(name_of(label, names), count) for label, count in every.most_common()]
        self.datasets.append(contents)

    @contextlib.contextmanager
    def catching(self, where: str) -> Iterator[None]:
        """Notes the block's warnings, the faults that parsers report, and an error that ends it."""
        add = partial(self.add, where)

        def show(warning: Warning | str, *_: object) -> None:
            if isinstance(warning, DataWarning):
                add("warning", warning)

        with (
            warnings.catch_warnings(action="always", category=DataWarning),
            faults.collecting(partial(add, "error")),
        ):
            warnings.showwarning = show  # type: ignore[assignment]
            try:
                yield
            except Exception as error:
                add("error", error)


def name_of(label: int, names: Sequence[str]) -> str:
    """Returns a label's name, or else its number."""
    return names[label] if 0 <= label < len(names) else str(label)


def _lines(report: Report) -> Iterator[str]:
    for contents in report.datasets:
        samples, read = counted(contents.samples, "sample"), counted(contents.files_read, "file")
        yield f"{contents.where}: {samples}, {read} read"
        yield from _balance(contents)
        yield from (f"  left out: {drop}" for drop in contents.dropped if drop.count)
    for padding in report.padding:
        mean, most = statistics.mean(padding.shares), max(padding.shares)
        share = f"{mean:.1%} of a batch on average, and {most:.1%} at most" if most else "none"
        yield f"{padding.where} padding: {share} (batches planned: {len(padding.shares)})"
    for problem in report.problems:
        yield ""
        yield f"{problem.severity}: {problem.kind} ({problem.count:,}) in {problem.where}"
        yield from (f"    {example}" for example in problem.examples)
        yield f"  To do: {problem.advice}"
    yield ""


def _balance(contents: Contents) -> Iterator[str]:
    present = [f"{name} ({count:,})" for name, count in contents.classes if count]
    if len(present) > 2 * _CLASSES_AT_EACH_END:
        present[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = ["..."]
    if present:
        yield f"  {contents.unit} by class: {', '.join(present)}"
    if absent := [name for name, count in contents.classes if not count]:
        shown = ", ".join(absent[:_CLASSES_AT_EACH_END])
        if len(absent) > _CLASSES_AT_EACH_END:
            shown += ", ..."
        yield f"  {len(absent):,} of {len(contents.classes):,} classes have none: {shown}"
