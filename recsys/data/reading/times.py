"""SQL that reads a column of Unix times or written dates."""

from dataclasses import dataclass

from recsys.data.reading.sql import literal
from recsys.data.reading.tables import UsedRows

DAY, UNIX_DAY = 86_400 * 10**9, 25_569
CLOCK = r"(?i)\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?"
NO_YEAR = rf"(\d\d?[-/.月]\d\d?[.日]?|\d\d?[- ]\pL{{3,9}}|\pL{{3,9}}[- ]+\d\d?)(,? +{CLOCK})?"
UNITS = {"days": DAY, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "count": 10**9}
"""Nanoseconds in each. A `count` is too small to be a Unix time, and only gives an order."""
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %I %p"]
_NAMED_MONTHS = ["%d %b %y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%a %d %b %Y"]
_YEAR_FIRST = ["%Y %m %d", "%Y%m%d"]
_DAY_AND_MONTH = r"^(\d{1,2})[./ -]+(\d{1,2})[./, -]+\d{2,4}\b"
_ZONE = r"(:[\d.]+(?: ?[AP]M)?)\s*(?:Z|UTC|GMT|(?:UTC|GMT)?([+-]\d\d(?::?\d\d)?))$"


@dataclass
class Spelling:
    """One column of times, whose spelling is settled once for all its rows."""

    values: UsedRows
    column: str
    cell: str

    def unit(self) -> int | None:
        """Nanoseconds in one unit of a numeric column. None for written dates."""
        table = self.values.table
        sample = f"SELECT {self.cell} AS cell FROM {table.name} WHERE cell IS NOT NULL LIMIT 1000"
        [(numeric, compact, typical)] = table.db.run(
            "SELECT avg((number IS NOT NULL)::INT), "
            r"bool_and(regexp_full_match(cell, '(19|20)\d\d(0\d|1[012])[0-3]\d(\d{6}|\.0)?')), "
            "median(abs(number)) FROM "
            f"(SELECT cell, {_number('cell')} AS number FROM ({sample}))"
        )
        known = self.values.known(self.column, "time_unit")
        if (compact and known != "count") or (numeric or 0) < 0.5:
            return None
        # Every unit reads 1973 to 2262 as a number in a range of its own.
        bounds = (1e8, 1e11, 1e14, 1e17)
        name = ("count", "s", "ms", "us", "ns")[sum(typical >= bound for bound in bounds)]
        if name == "count":
            name = "days" if known != "count" and self._is_day_serial() else known or name
        unit = UNITS[self.values.settle(self.column, "time_unit", name)]
        if typical >= 1e11:
            self.values.refuse(
                self.column,
                f"TRY_CAST({self.cell} AS DOUBLE) * {unit} BETWEEN 1 AND 1e16",
                "is in a coarser unit than the other times in the column.",
            )
        return unit

    def written(self) -> str:
        """SQL for a TIMESTAMPTZ."""
        cell = self.cell
        iso = (
            rf"CASE WHEN regexp_matches({cell}, '^\d{{4}}-[^Mm]*$|/.*/[A-Z]') "
            f"THEN TRY_CAST({cell} AS TIMESTAMPTZ) END"
        )
        if not self.values.any(f"{cell} IS NOT NULL AND {iso} IS NULL"):
            return iso
        order = "%d %m" if self._day_first() else "%m %d"
        dates = [f"{order} %y", f"{order} %Y", *_YEAR_FIRST, *_NAMED_MONTHS]
        formats = [date + clock for date in dates for clock in _CLOCKS]
        formats += ["%Y%m%d%H%M%S", "%Y%m%d %H%M%S", "%a %b %d %H:%M:%S %Y"]
        text = cell
        for pattern, replacement in [
            (_ZONE, r"\1"),
            (r"^(\d+)\.(\d+)\.", r"\1 \2 "),
            (r"^(\d{8})\.0$", r"\1"),
            (r"(\d)T(\d)", r"\1 \2"),
            (r"(\d)(st|nd|rd|th)\b", r"\1"),
            (r"[-/,年月日\s\p{Z}]+", " "),
        ]:
            text = f"regexp_replace({text}, '{pattern}', '{replacement}', 'g')"
        local = f"try_strptime(trim({text}), [{', '.join(map(literal, formats))}])"
        offset = f"coalesce(nullif(regexp_extract({cell}, '{_ZONE}', 2), ''), '+00')"
        zone = f"CASE WHEN regexp_matches({cell}, '{_ZONE}') THEN {offset} ELSE '' END"
        return f"coalesce({iso}, TRY_CAST({local}::VARCHAR || {zone} AS TIMESTAMPTZ))"

    def _is_day_serial(self) -> bool:
        """Whether these are a spreadsheet's days since 1899, from 1970 to 2064."""
        number = _number(self.cell)
        if self.values.any(f"{number} NOT BETWEEN {UNIX_DAY} AND 60000"):
            return False
        may_be_a_counter = self.column == self.values.config.time_column
        if may_be_a_counter and "date" not in self.column.lower():
            return self.values.any(f"{number} % 1 > 0")
        return True

    def _day_first(self) -> bool:
        if self.values.config.day_first is not None:
            return self.values.config.day_first
        first, second = (
            f"TRY_CAST(regexp_extract({self.cell}, '{_DAY_AND_MONTH}', {group}) AS INT)"
            for group in (1, 2)
        )
        for day, is_first in ((first, True), (second, False)):
            if self.values.any(f"{day} > 12"):
                return self.values.settle(self.column, "day_first", is_first)
        if (known := self.values.known(self.column, "day_first")) is not None:
            return known
        self.values.refuse(
            self.column,
            f"{first} != {second}",
            "may have the day or the month first. Set data.day_first to true or false.",
        )
        return False


def time_sql(spelling: Spelling) -> str:
    """BIGINT nanoseconds. A Unix time passes through no float, so it loses no digit."""
    cell = spelling.cell
    unit = spelling.unit()
    if unit == DAY:
        return f"TRY({_serial_seconds(cell)} * 1000)::BIGINT * 1000000"
    if unit:
        return (
            f"TRY(CASE WHEN contains({cell}, '.') OR contains({cell}, ',') "
            f"THEN (replace({cell}, ',', '.')::DECIMAL(28, 9) * {unit})::BIGINT "
            f"ELSE {cell}::BIGINT * {unit} END)"
        )
    beyond_micro = rf"rpad(regexp_extract({cell}, ':\d\d\.\d{{6}}(\d{{1,3}})', 1), 3, '0')::INT"
    nanoseconds = f"CASE WHEN strlen({cell}) > 26 THEN {beyond_micro} ELSE 0 END"
    return f"TRY(epoch_us({spelling.written()}) * 1000 + {nanoseconds})"


def seconds_sql(spelling: Spelling) -> str:
    """Return SQL for DOUBLE Unix seconds."""
    unit = spelling.unit()
    if unit == DAY:
        return _serial_seconds(spelling.cell)
    if unit:
        return f"({_number(spelling.cell)} * {unit / 1e9})"
    return f"epoch({spelling.written()})"


def _serial_seconds(cell: str) -> str:
    return f"round(({_number(cell)} - {UNIX_DAY}) * 86400, 3)"


def _number(cell: str) -> str:
    return f"TRY_CAST(replace({cell}, ',', '.') AS DOUBLE)"
