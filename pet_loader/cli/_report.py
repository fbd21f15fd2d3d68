"""What `pet-loader check` finds."""

import contextlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pet_loader.cli._advice import CONFIG, Kind, kind_of
from pet_loader.cli._terminal import described
from pet_loader.errors import ConfigError, DataWarning

_EXAMPLES = 5
_SUMMARY = re.compile(r" \((\d+): .*\)\.?$", re.DOTALL)  # ends a warning about many records


@dataclass(kw_only=True)
class Problem:
    """All the faults of one kind in one place. An error would stop a run."""

    where: str
    severity: str
    kind: str
    count: int = 0
    examples: list[str] = field(default_factory=list)
    advice: str


@dataclass(kw_only=True)
class Contents:
    """What a dataset holds. `classes` has the name and the number of `unit` of each label."""

    where: str
    samples: int
    files_read: int
    unit: str = "objects"
    classes: list[tuple[str, int]] = field(default_factory=list)


@dataclass(kw_only=True)
class Padding:
    """The share of each of a loader's first batches that is padding."""

    where: str
    shares: list[float]


@dataclass
class Report:
    """The findings so far."""

    problems: list[Problem] = field(default_factory=list)
    datasets: list[Contents] = field(default_factory=list)
    padding: list[Padding] = field(default_factory=list)

    def total(self, severity: str) -> int:
        """Returns the number of faults that are an "error", or a "warning"."""
        return sum(problem.count for problem in self.problems if problem.severity == severity)

    def add(self, where: str, severity: str, message: str, kind: Kind | None = None) -> None:
        """Counts a fault, or all those that a summary stands for."""
        kind = kind or kind_of(message)
        key = where, severity, kind.name
        problem = next((p for p in self.problems if (p.where, p.severity, p.kind) == key), None)
        if problem is None:
            problem = Problem(where=where, severity=severity, kind=kind.name, advice=kind.advice)
            self.problems.append(problem)
        if message not in problem.examples:
            problem.count += int(many[1]) if (many := _SUMMARY.search(message)) else 1
            problem.examples = [*problem.examples, message][:_EXAMPLES]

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
    def catching(self, where: str, renamed: Mapping[str, str] | None = None) -> Iterator[None]:
        """Notes the block's warnings, and the error that ends it, if any, and goes on after it.

        Args:
            where: What the block works on.
            renamed: Paths to replace in the messages. The block may add to them.
        """
        found, default = [], None
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            try:
                yield
            except Exception as error:
                found.append(("error", described(error)))
                default = CONFIG if isinstance(error, ConfigError) else None
        ours = (warning for warning in caught if issubclass(warning.category, DataWarning))
        for severity, message in (*(("warning", str(own.message)) for own in ours), *found):
            for old, new in (renamed or {}).items():
                message = message.replace(old, new)
            self.add(
                where, severity, message, kind_of(message, default if severity == "error" else None)
            )


def name_of(label: int, names: Sequence[str]) -> str:
    """Returns a label's name, or else its number."""
    return names[label] if 0 <= label < len(names) else str(label)
