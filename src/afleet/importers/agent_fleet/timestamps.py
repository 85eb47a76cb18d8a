"""Parse the dates and times that people and models write in headings and labels."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = rf"(?P<month>(?:{'|'.join(MONTHS)})[a-z]*)\.?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
DATE_PATTERNS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"\b(?P<day>\d\d?)(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<year>\d{4})\b",
        rf"\b{MONTH} {DAY},? (?P<year>\d{{4}})\b",
        rf"\b{DAY}[ -]{MONTH},?[ -](?P<year>\d{{4}})\b",
    )
]
HEADING_PREFIX = re.compile(r"(?i)\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+)?")
MERIDIEM = r"[ap]\.?m\b\.?"
TIME = re.compile(
    r"(?i)(?P<separator>T|[\s,(@_\u2013\u2014]+(?:-\s+|at\s+)?)~?"
    rf"(?P<hour>\d\d?)(?=[:h]\d\d|\s?{MERIDIEM}|[-\u2013]\d\d?(?::\d\d)?\s?{MERIDIEM})"
    rf"(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?)?(?:\s?(?P<meridiem>{MERIDIEM}))?"
)
RANGE_END = re.compile(
    rf"(?i)(?P<dash>\s*(?:--?|[\u2013\u2014\u2192]|to)\s*)~?(?P<hour>\d\d?)(?=:\d\d|\s?{MERIDIEM})"
    rf"(?::(?P<minute>\d\d)(?::\d\d)?)?(?:\s?(?P<meridiem>{MERIDIEM}))?"
)
ZONE = re.compile(
    r"\s?(?:(?i:UTC|GMT)?(?P<sign>[+\u2212-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?"
    r"|(?P<name>(?i:Z|UTC|GMT)|[A-Z]{2,4}T))\b"
)
# Hours from UTC. Abbreviations with several meanings, such as IST and CST, are absent.
ZONE_OFFSETS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
# The (hours, minutes) of the time zones west of UTC.
WESTERN_OFFSETS = {(hour, 0) for hour in range(13)} | {(2, 30), (3, 30), (9, 30)}


class Timestamp(NamedTuple):
    seconds: float | None = None  # since the epoch; None without a valid, unambiguous date
    start: int = -1  # offset in the text; -1 without a date
    end: int = 0
    warning: str = ""  # what was assumed, for the report


def starts_with_date(text: str) -> bool:
    prefix = HEADING_PREFIX.match(text)
    offset = prefix.end() if prefix else 0
    return any(pattern.match(text, offset) for pattern in DATE_PATTERNS)


def parse_timestamp(text: str) -> Timestamp:
    """Parse the first date in `text`, with the time that follows it. A range yields its start.

    A time with no zone counts as UTC, so that every machine computes the same value.
    """
    matches = filter(None, (pattern.search(text) for pattern in DATE_PATTERNS))
    date = min(matches, key=re.Match.start, default=None)
    if not date:
        return Timestamp()
    midnight = _parse_date(date)
    if not midnight:
        return Timestamp(None, *date.span())
    elapsed = timedelta()
    end = date.end()
    warning = ""
    if time := TIME.match(text, end):
        elapsed, end, warning = _parse_time(text, time)
    elif stray_time := re.search(r"\b\d\d?:\d\d\b", text[end:]):
        warning = f"The time {stray_time[0]} does not follow the date, so only the date is used."
    return Timestamp((midnight + elapsed).timestamp(), date.start(), end, warning)


def _parse_date(date: re.Match[str]) -> datetime | None:
    """Return midnight UTC of the matched `date`, or None if it is invalid or ambiguous."""
    day = int(date["day"])
    month = int(date["month"]) if date["month"].isdigit() else MONTHS.index(date["month"][:3].lower()) + 1
    # Dots imply day first. With slashes and hyphens, both orders are in use.
    if date.groupdict().get("separator") in ("/", "-"):
        if month > 12:
            day, month = month, day
        elif day <= 12 and day != month:
            return None
    try:
        return datetime(int(date["year"]), month, day, tzinfo=UTC)
    except ValueError:
        return None


def _parse_time(text: str, time: re.Match[str]) -> tuple[timedelta, int, str]:
    """Return the time since midnight UTC, the end offset in `text`, and a warning."""
    hour = int(time["hour"])
    minute = int(time["minute"] or 0)
    second = int(time["second"] or 0)
    meridiem = (time["meridiem"] or "")[:1].lower()
    end = time.end()
    warning = ""
    if range_end := RANGE_END.match(text, end):
        is_range, is_offset = _classify_range_end(time, range_end)
        if is_range and is_offset:
            warning = f'"{range_end[0]}" may be a UTC offset. It is read as the end of a time range.'
        if is_range:
            end = range_end.end()
            meridiem = meridiem or _infer_meridiem(hour, range_end)
    if meridiem and hour <= 12:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    offset = None
    if zone := ZONE.match(text, end):
        end = zone.end()
        offset = _parse_utc_offset(zone)
        if offset is None:
            warning = f'The time zone "{zone[0].strip()}" is unknown or ambiguous, so the time counts as UTC.'
    if hour > 23 or minute > 59 or second > 59:
        return timedelta(), end, "The time is not valid, so only the date is used."
    local_time = timedelta(hours=hour, minutes=minute, seconds=second)
    return local_time - (offset or timedelta()), end, warning


def _infer_meridiem(start_hour: int, range_end: re.Match[str]) -> str:
    """Return "a" or "p" for the start of a range such as `11:30-1:15pm`, or "" if its end has neither."""
    if not range_end["meridiem"]:
        return ""
    end_meridiem = range_end["meridiem"][0].lower()
    if start_hour % 12 > int(range_end["hour"]) % 12:  # the range crosses noon or midnight
        return "a" if end_meridiem == "p" else "p"
    return end_meridiem


def _parse_utc_offset(zone: re.Match[str]) -> timedelta | None:
    """Return the offset of the matched `zone`, or None if it is unknown or out of range."""
    if zone["sign"] and int(zone["hours"]) <= 14:
        offset = timedelta(hours=int(zone["hours"]), minutes=int(zone["minutes"] or 0))
        return offset if zone["sign"] == "+" else -offset
    name = (zone["name"] or "").upper()
    return timedelta(hours=ZONE_OFFSETS[name]) if name in ZONE_OFFSETS else None


def _classify_range_end(time: re.Match[str], range_end: re.Match[str]) -> tuple[bool, bool]:
    """Return whether `-HH:MM` after `time` can end a range, and whether it can be a UTC offset."""
    hour = int(range_end["hour"])
    minute = int(range_end["minute"] or 0)
    is_offset = (
        range_end["dash"].lstrip() == "-"
        and len(range_end["hour"]) == 2
        and not range_end["meridiem"]
        and (hour, minute) in WESTERN_OFFSETS
    )
    if not is_offset:
        return True, False
    is_iso_8601 = time["separator"].upper() == "T" or bool(time["second"]) or range_end["dash"] != "-"
    start_minutes = int(time["hour"]) * 60 + int(time["minute"] or 0)
    duration_minutes = (hour * 60 + minute - start_minutes) % (24 * 60)
    return not is_iso_8601 and duration_minutes <= 12 * 60, True
