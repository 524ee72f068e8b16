"""Collects one run's errors and warnings, and hands them to the caller."""

import warnings
from dataclasses import dataclass, field

from dclk_compiler import limits
from dclk_grammar.diagnostics import Diagnostic, Mistake, Severity, locate
from dclk_grammar.syntax import Extent
from dclk_runtime.errors import DclkError, SourceWarning, counted


@dataclass
class Report:
    text: str
    file: str
    errors: list[Mistake] = field(default_factory=list)
    warnings: list[Mistake] = field(default_factory=list)
    unlisted_warnings: int = 0
    stopped_early: bool = False
    loops: set[Extent] = field(default_factory=set)  # each gets one error, for all its groups

    def error(self, mistake: Mistake) -> None:
        if mistake.at in self.loops and any(each.at == mistake.at for each in self.errors):
            return
        if len(self.errors) < limits.MAX_ERRORS:
            # Without its traceback, which would keep the item's sets alive.
            self.errors.append(Mistake(mistake.at, mistake.message, mistake.help))
        else:
            self.stopped_early = True

    def warn(self, mistake: Mistake) -> None:
        if len(self.warnings) < limits.MAX_WARNINGS:
            self.warnings.append(mistake)
        else:
            self.unlisted_warnings += 1

    def deliver(self) -> None:
        """Raise if there are errors; otherwise give the warnings, if any, as one warning."""
        found = self._locate_all(self.errors, "error") + self._locate_all(self.warnings, "warning")
        found.sort(key=lambda diagnostic: (diagnostic.line, diagnostic.column))
        blocks = list(map(str, found))
        if self.unlisted_warnings:
            blocks.append(f"{self.file}: and {counted(self.unlisted_warnings, 'more warning')}")
        if self.stopped_early:
            blocks.append(f"{self.file}: stopped after {counted(len(self.errors), 'error')}")
        elif len(self.errors) > 1:
            blocks.append(f"{self.file}: {len(self.errors)} errors")
        if self.errors:
            raise DclkError("\n\n".join(blocks), found)
        if found:
            warnings.warn("\n\n".join(blocks), SourceWarning, stacklevel=4)

    def _locate_all(self, mistakes: list[Mistake], severity: Severity) -> list[Diagnostic]:
        return [locate(mistake, severity, self.text, self.file) for mistake in mistakes]
