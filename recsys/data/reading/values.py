"""SQL that reads text cells as ids, numbers and conditions, or refuses them by place."""

import re
from collections.abc import Mapping

from recsys.common.errors import ConfigError
from recsys.common.labels import MAX_ID_LENGTH, WHOLE_NUMBER
from recsys.data.reading.conditions import parse_condition
from recsys.data.reading.sql import literal
from recsys.data.reading.tables import UsedRows
from recsys.data.reading.times import CLOCK, NO_YEAR, Spelling, seconds_sql, time_sql

_WIDE = "'−－．，０１２３４５６７８９', '--.,0123456789'"
_TRUTH = "WHEN 'true' THEN '1' WHEN 'yes' THEN '1' WHEN 'false' THEN '0' WHEN 'no' THEN '0'"


def label_sql(cell: str) -> str:
    """Undo what spreadsheets do to an id (`17850.0`), and what we do for them (`'=A1`)."""
    return (
        rf"CASE WHEN suffix({cell}, '0') AND regexp_full_match({cell}, '{WHOLE_NUMBER}') "
        rf"THEN regexp_extract({cell}, '{WHOLE_NUMBER}', 1) "
        rf"WHEN prefix({cell}, '''') AND regexp_matches({cell}, '^''+[=+@-]') THEN {cell}[2:] "
        f"ELSE {cell} END"
    )


def is_nested_sql(cell: str) -> str:
    """Return SQL that holds for a list or an object, as JSON, Python or NumPy writes it."""
    printed = literal(r"""^[\[{(]+\s*u?['"].*[\]})]$|^\[\s*\d+(\s+\d+)+\]$""")
    starts = " OR ".join(f"prefix({cell}, '{bracket}')" for bracket in "[{(")
    return f"CASE WHEN {starts} THEN json_valid({cell}) OR regexp_matches({cell}, {printed}) END"


class Values(UsedRows):
    """Writes the SQL that reads each kind of column, after checking its cells."""

    def id(self, column: str) -> str:
        cell = self.table.cell(column)
        rounded = rf"contains({cell}, '+') AND regexp_full_match({cell}, '\d[.,]\d+[eE]\+\d+')"
        problems = {
            is_nested_sql(cell): _nested_problem(column),
            rounded: "is an id that was rounded as a number. Export the column as text.",
            f"strlen({cell}) > {MAX_ID_LENGTH}": "is past the 512-byte id limit.",
        }
        # One pass over a long log, and more only to tell what is wrong.
        if self.any(" OR ".join(f"({is_bad})" for is_bad in problems)):
            for is_bad, problem in problems.items():
                self.refuse(column, is_bad, problem)
        return label_sql(cell)

    def label(self, column: str) -> str:
        """A category."""
        cell = self.table.cell(column)
        self.refuse(column, is_nested_sql(cell), f"{_nested_problem(column)} A list is `tags`.")
        return label_sql(cell)

    def coded(self, column: str, codes: Mapping[str, float], key: str) -> str:
        """Each label's number, whatever its case. `key` is the param that lists the `codes`."""
        cases = " ".join(f"WHEN {literal(name.lower())} THEN {n}" for name, n in codes.items())
        code = f"CASE lower({self.id(column)}) {cases} END"
        is_unlisted = f"{self.table.cell(column)} IS NOT NULL AND {code} IS NULL"
        self.refuse(column, is_unlisted, f"has no entry in {key}.")
        return code

    def number(self, column: str) -> str:
        """DOUBLE, whichever decimal mark and grouping the column uses."""
        cell = self._present(column)
        number = f"TRY_CAST({cell} AS DOUBLE)"
        semicolons = any(file.delimiter == ";" for file in self.table.files)
        # Other formats store a number as a number, whose point is then no matter of spelling.
        is_text = any(file.delimiter for file in self.table.files)
        had_commas = is_text and self.known(column, "decimal_mark") == ","
        may_group = semicolons or had_commas or self.config.decimal_mark
        if not (may_group or self.any(self._unread(cell, number))):
            if self.any(f"contains({cell}, '.')"):
                self.settle(column, "decimal_mark", ".")
        else:
            bare = (
                f"regexp_replace(translate(CASE lower({cell}) {_TRUTH} ELSE {cell} END, {_WIDE}), "
                r"'[\s\p{Z}\p{Sc}''’]', '', 'g')"
            )
            bare = rf"regexp_replace({bare}, '^\((.*)\)$|^(.*\d)-$', '-\1\2')"
            bare = f"regexp_replace({bare}, '%$', 'e-2')"
            mark = self.config.decimal_mark or self._decimal_mark(column, bare, semicolons)
            group = "," if mark == "." else "."
            shape = rf"[+-]?(\d*|\d{{1,3}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?"
            plain = f"replace(replace({bare}, '{group}', ''), ',', '.')"
            number = (
                rf"CASE WHEN regexp_full_match({bare}, '{shape}([eE][+-]?\d+)?') "
                f"THEN TRY_CAST({plain} AS DOUBLE) END"
            )
        self.refuse(
            column,
            self._unread(cell, number),
            "is not a number. If it means 'no value', add it to data.missing_values.",
        )
        return number

    def time(self, column: str) -> str:
        """BIGINT nanoseconds."""
        return self._dated(column, time_sql(self._spelling(column)))

    def seconds(self, column: str) -> str:
        """DOUBLE seconds, for dates as features: these may lie centuries away."""
        return self._dated(column, seconds_sql(self._spelling(column)))

    def condition(self, text: str) -> str:
        comparison = parse_condition(text)
        cell, first = self.table.cell(comparison.column), comparison.values[0]
        if comparison.operator == "in":
            options = ", ".join(_comparable(literal(value)) for value in comparison.values)
            test = f"{_comparable(cell)} IN ({options})"
        elif comparison.operator == "starts with":
            test = f"prefix({cell}, {literal(first)})"
        elif re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", first):
            test = (
                f"{self.number(comparison.column)} {comparison.operator} {literal(first)}::DOUBLE"
            )
        else:
            moment = self.table.db.value(
                f"SELECT epoch_ns(TRY_CAST({literal(first)} AS TIMESTAMPTZ))"
            )
            if moment is None:
                raise ConfigError(f"In `{text}`, {first!r} is neither a number nor an ISO date.")
            test = f"{self.time(comparison.column)} {comparison.operator} {moment}"
        return f"(({test}) IS {'NOT ' if comparison.negated else ''}TRUE)"

    def _present(self, column: str) -> str:
        cell = self.table.cell(column)
        absent = [literal(value.lower()) for value in ["", *self.config.missing_values]]
        return f"(CASE WHEN lower({cell}) NOT IN ({', '.join(absent)}) THEN {cell} END)"

    def _spelling(self, column: str) -> Spelling:
        return Spelling(self, column, self._present(column))

    def _dated(self, column: str, moment: str) -> str:
        cell = self.table.cell(column)
        unread = f"{self._present(column)} IS NOT NULL AND {moment} IS NULL"
        if self.any(unread):
            problems = {
                is_nested_sql(cell): _nested_problem(column),
                f"regexp_full_match({cell}, '{NO_YEAR}')": "has no year. Add one to the column.",
                f"regexp_full_match({cell}, '{CLOCK}')": "has no date. Join the date to it.",
                "true": "is not a date or time. If it means 'no value', add it to "
                "data.missing_values.",
            }
            for is_bad, problem in problems.items():
                self.refuse(column, f"{unread} AND ({is_bad})", problem)
        return moment

    def _decimal_mark(self, column: str, bare: str, semicolons: bool) -> str:
        either = rf"regexp_full_match({bare}, '[+-]?[1-9]\d{{0,2}}[.,]\d{{3}}')"
        for mark, other in (".,", ",."):
            last = rf"regexp_matches({bare}, '^[^{mark}]*[{mark}]\d+([eE].*)?$')"
            grouped = rf"regexp_matches({bare}, '[{other}]\d+[{other}]\d{{3}}$')"
            if self.any(f"({last} AND NOT {either}) OR {grouped}"):
                return self.settle(column, "decimal_mark", mark)
        if known := self.known(column, "decimal_mark"):
            return known
        self.refuse(
            column,
            either if semicolons else f"{either} AND contains({bare}, ',')",
            "may be a decimal or a thousand. Set data.decimal_mark to '.' or ','.",
        )
        return "."

    @staticmethod
    def _unread(cell: str, number: str) -> str:
        return f"{cell} IS NOT NULL AND isfinite({number}) IS NOT TRUE"


def _nested_problem(column: str) -> str:
    return f"is a list or an object, and not one value. Name a field of it, as in `{column}.id`."


def _comparable(text: str) -> str:
    """Text in which case, `True` for 1, and the spelling of a decimal make no difference."""
    plain = f"CASE lower({text}) {_TRUTH} ELSE lower({text}) END"
    return rf"regexp_replace({plain}, '^(-?\d+)(?:[.,]0+|[.,](\d*[1-9])0*)?$', '\1.\2')"
