//! An operator's CSV file of time and rate, as a workload.

mod cell;
mod layout;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tempo_fleet::simulator::{Point, Workload, WorkloadError};

use cell::Notation;
use layout::Layout;

/// The years 2000 to 2099, as a spreadsheet numbers their days.
const SPREADSHEET_DAYS: Range<f64> = 36_526.0..73_051.0;

struct Row {
    /// Where it is in the text.
    start: usize,
    seconds: f64,
    rate: f64,
}

/// Reads a trace whose lines end in `\n`. The workload starts at its earliest time.
pub fn parse(text: &str) -> Result<Workload> {
    let line = |start| format!("line {}", layout::line_at(text, start));
    let layout = Layout::of(text)?;
    let mut rows = Vec::new();
    let mut first_notation = None;
    for record in layout.data(text) {
        let start = layout::start_of(&record);
        let (notation, seconds, rate) = layout.read(&record).with_context(|| line(start))?;
        if notation != *first_notation.get_or_insert(notation) {
            return Err(anyhow!("the time is not written like the first").context(line(start)));
        }
        rows.push(Row { start, seconds, rate });
    }
    let is_newest_first = rows.is_sorted_by(|above, below| above.seconds >= below.seconds);
    if is_newest_first {
        rows.reverse();
    }
    let earliest = rows.iter().map(|row| row.seconds).fold(f64::INFINITY, f64::min);
    if first_notation == Some(Notation::Number)
        && SPREADSHEET_DAYS.contains(&earliest)
        && rows.iter().all(|row| row.seconds - earliest <= 366.0)
    {
        let doubt = "the times may be a spreadsheet's dates: head them `days`, or start them at 0";
        return Err(anyhow!(doubt).context(line(rows[0].start)));
    }
    let points = rows.iter().map(|row| Point {
        at: Duration::try_from_secs_f64(row.seconds - earliest).unwrap_or(Duration::MAX),
        rate: row.rate,
    });
    Workload::new(points.collect()).map_err(|error| {
        use WorkloadError::*;
        let index = match error {
            Backwards(index) | TooLong(index) | BadRate(index) => index,
            TooShort => 0,
        };
        anyhow!(error).context(line(rows[index].start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_means_the_same_however_it_is_written() {
        let point = |(seconds, rate)| Point { at: Duration::from_secs(seconds), rate };
        let expected = Workload::new([(0, 1500.0), (1800, 2.5)].map(point).into()).unwrap();
        for text in [
            "0,1500\n1800,2.5",
            "1800,2.5\n0,1500",
            "Orders, last week\n\n Time , RATE,\n,,\n0, 1500 ,\n\n1800,2.5,\n",
            "sep=;\nZeit;Last\n0;1.500\n1.800;2,5",
            "0\t1 500\n1800\t2.5",
            "\"0\",\"1,500\"\n\"1,800\",\"2.5\"",
            "msgs/s,time\n1500,0\n2.5,1800",
            "host,rate,timestamp\na,1.5e3,1800000000\na,2.5,1800001800",
            "1800000000000,1500\n1800001800000,2.5",
            "time (min),messages per minute\n0,90000\n30,150",
            "9:45,1500\n10:15:00,2.5",
            "2027-01-31 23:45,1500\n2027/02/01 00:15:00,2.5",
            "2027-03-28T01:45:00+01:00,1500\n2027-03-28 01:15:00 UTC,2.5",
        ] {
            assert_eq!(parse(text).expect(text), expected, "{text}");
        }
    }

    #[test]
    fn a_flaw_is_named_with_its_line() {
        for (text, start) in [
            ("", "line 1: no row has"),
            ("time,rate\n0,1", "line 2: a workload needs rates at two"),
            ("time,rate\nnoon,1\n1,1\n2,1", "line 2: `noon` is not a time"),
            ("time,rate\n0,\n1,1\n2,1", "line 2: the rate is missing"),
            ("0,1\n\n\n1,NaN", "line 4: `NaN` is not a number"),
            ("46391.25,1\n46391.5,1", "line 1: the times may be a spreadsheet's"),
            ("0,1\n1,-1", "line 2: a rate is between"),
            ("0,1\n1,1,500", "line 2: the row has 3 columns"),
            ("0;1\n1;1,500", "line 2: `1,500` may be 1500 or 1.5"),
            ("0,1\n9,1\n5,1", "line 3: the time is earlier"),
            ("0,1\n1e300,1", "line 2: a workload lasts at most"),
            ("0,1\n12:00,1", "line 2: the time is not written like"),
            ("01/02/2027,1\n02/02/2027,1", "line 1: `01/02/2027` is not a time"),
            ("\ntime,in,out\n0,1,2\n1,1,2", "line 2: of 3 columns"),
        ] {
            let error = format!("{:#}", parse(text).expect_err(text));
            assert!(error.starts_with(start), "{error}");
        }
    }
}
