//! The numbers and times in a trace's cells.

use anyhow::{Context, Result, bail};
use jiff::civil::DateTime;
use jiff::{Timestamp, tz::TimeZone};

/// The marks that set off decimals in one country and thousands in another.
const MARKS: [char; 2] = ['.', ','];
/// As Unix time, this many seconds is in the year 5138, and this many milliseconds is in 1973.
const UNIX_MILLISECONDS: f64 = 1e11;

/// The ways to write a time. Each has its own zero, so one trace keeps to one.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Number,
    Clock,
    Local,
    Zoned,
}

/// Whether `cell` is a number in some country.
pub fn is_number(cell: &str) -> bool {
    MARKS.into_iter().any(|mark| with_decimal_mark(cell, mark).is_some())
}

/// The decimal mark that `cell` must have been written with. `1,5` tells, and `1,500` does not.
pub fn decimal_mark(cell: &str) -> Option<char> {
    match MARKS.map(|mark| with_decimal_mark(cell, mark)) {
        [Some(_), None] => Some('.'),
        [None, Some(_)] => Some(','),
        _ => None,
    }
}

pub fn number(cell: &str, decimal_mark: Option<char>) -> Result<f64> {
    let readings = MARKS.map(|mark| with_decimal_mark(cell, decimal_mark.unwrap_or(mark)));
    match readings {
        [Some(one), Some(other)] if one != other => {
            bail!("`{cell}` may be {one} or {other}: write it with no mark between thousands")
        }
        [one, other] => one.or(other).with_context(|| format!("`{cell:.40}` is not a number")),
    }
}

fn with_decimal_mark(cell: &str, mark: char) -> Option<f64> {
    let (whole, decimals) = cell.split_at(cell.find(mark).unwrap_or(cell.len()));
    let groups: Vec<&str> = whole.split(['.', ',', '\'', ' ', '\u{a0}', '\u{202f}']).collect();
    if let [first, thousands @ ..] = &groups[..]
        && !thousands.is_empty()
        && (!matches!(first.parse(), Ok(1..1000)) || thousands.iter().any(|it| it.len() != 3))
    {
        return None;
    }
    let plain = groups.concat() + &decimals.replacen(mark, ".", 1);
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A time in seconds. A plain number counts in units of `unit_seconds`.
pub fn time(cell: &str, decimal_mark: Option<char>, unit_seconds: f64) -> Result<(Notation, f64)> {
    if is_number(cell) {
        let count = number(cell, decimal_mark)?;
        let unit_seconds = if count >= UNIX_MILLISECONDS { 1e-3 } else { unit_seconds };
        return Ok((Notation::Number, count * unit_seconds));
    }
    clock(cell).or_else(|| timestamp(cell)).with_context(|| {
        format!("`{cell:.40}` is not a time: write seconds, 14:30:00 or 2027-01-31 14:30:00")
    })
}

fn clock(cell: &str) -> Option<(Notation, f64)> {
    let (hours, rest) = cell.split_once(':')?;
    let within_hour: jiff::civil::Time = format!("00:{rest}").parse().ok()?;
    let seconds = within_hour.duration_since(jiff::civil::Time::midnight()).as_secs_f64();
    Some((Notation::Clock, f64::from(hours.parse::<u16>().ok()?) * 3600.0 + seconds))
}

fn timestamp(cell: &str) -> Option<(Notation, f64)> {
    let iso = cell.replace('/', "-").replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let (notation, instant) = match iso.parse::<Timestamp>() {
        Ok(instant) => (Notation::Zoned, instant),
        Err(_) => {
            (Notation::Local, TimeZone::UTC.to_timestamp(iso.parse::<DateTime>().ok()?).ok()?)
        }
    };
    Some((notation, instant.as_duration().as_secs_f64()))
}
