//! Finds the table in a CSV file: its separator, its first row and its two columns.

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::cell::{self, Notation};

/// The comma is last, since it may be a decimal mark between the others.
const SEPARATORS: [u8; 4] = *b";\t|,";
/// The rows from which the layout is judged.
const SAMPLE_ROWS: usize = 1000;

const RATE_WORDS: [&str; 7] = ["rate", "per", "msg", "msgs", "messages", "load", "value"];
const TIME_WORDS: [&str; 7] = ["time", "timestamp", "date", "datetime", "t", "second", "seconds"];
/// The units that a heading may name, other than the second, in seconds.
const UNITS: [(&[&str], f64); 4] = [
    (&["ms", "millisecond", "milliseconds"], 1e-3),
    (&["min", "minute", "minutes"], 60.0),
    (&["h", "hour", "hours"], 3600.0),
    (&["day", "days"], 86_400.0),
];

pub struct Layout {
    separator: u8,
    /// The titles and headings.
    rows_above: usize,
    decimal_mark: Option<char>,
    columns: Columns,
}

struct Columns {
    count: usize,
    time: usize,
    rate: usize,
    time_unit: f64,
    /// The seconds in which the rate's messages arrive.
    rate_unit: f64,
}

impl Layout {
    pub fn of(text: &str) -> Result<Self> {
        let samples = SEPARATORS
            .map(|separator| (separator, Vec::from_iter(rows(text, separator).take(SAMPLE_ROWS))));
        let [first, others @ ..] = samples;
        let score = |sample: &[StringRecord]| sample.iter().filter(|row| is_data(row)).count();
        let (separator, sample) = others
            .into_iter()
            .fold(first, |best, next| if score(&next.1) > score(&best.1) { next } else { best });
        let rows_above = sample.iter().position(is_data).context(
            "line 1: no row has a time and a rate, with a comma, semicolon or tab between them",
        )?;
        let (above, data) = sample.split_at(rows_above);
        let headings = above.last().filter(|row| width(row) > 1).unwrap_or(&data[0]);
        let columns = Columns::under(headings)
            .with_context(|| format!("line {}", line_at(text, start_of(headings))))?;
        let cells = data.iter().flat_map(|row| [row.get(columns.time), row.get(columns.rate)]);
        let decimal_mark = cells.flatten().find_map(cell::decimal_mark);
        let decimal_mark = decimal_mark.or((separator == b',').then_some('.'));
        Ok(Self { separator, rows_above, decimal_mark, columns })
    }

    pub fn data(&self, text: &str) -> impl Iterator<Item = StringRecord> {
        rows(text, self.separator).skip(self.rows_above)
    }

    /// A row's time, in seconds, and its rate.
    pub fn read(&self, row: &StringRecord) -> Result<(Notation, f64, f64)> {
        let Columns { count, time, rate, time_unit, rate_unit } = self.columns;
        ensure!(width(row) <= count, "the row has {} columns, and the table {count}", width(row));
        let filled = |column| row.get(column).filter(|cell| !cell.is_empty());
        let time = filled(time).context("the time is missing")?;
        let (notation, seconds) = cell::time(time, self.decimal_mark, time_unit)?;
        let rate = cell::number(filled(rate).context("the rate is missing")?, self.decimal_mark)?;
        Ok((notation, seconds, rate / rate_unit))
    }
}

impl Columns {
    /// Two columns are time and rate, unless their headings say otherwise. More need headings.
    fn under(row: &StringRecord) -> Result<Self> {
        let is_header = !is_data(row);
        let headings = Vec::from_iter(row.iter().map(|it| words(if is_header { it } else { "" })));
        let has =
            |heading: &[String], words: &[&str]| heading.iter().any(|it| words.contains(&&**it));
        let is_rate = |heading: &[String]| has(heading, &RATE_WORDS);
        let is_time = |heading: &[String]| {
            !is_rate(heading)
                && (has(heading, &TIME_WORDS) || heading.iter().any(|it| unit(it).is_some()))
        };
        let only = |is_wanted: &dyn Fn(&[String]) -> bool| {
            let mut columns = (0..headings.len()).filter(|&column| is_wanted(&headings[column]));
            columns.next().filter(|_| columns.next().is_none())
        };
        let count = width(row);
        let (time, rate) = match (only(&is_time), only(&is_rate)) {
            (Some(time), Some(rate)) => (time, rate),
            (Some(1), _) | (_, Some(0)) if count == 2 => (1, 0),
            _ if count == 2 => (0, 1),
            _ => bail!("of {count} columns, one needs the heading `time` and one `rate`"),
        };
        let time_unit = headings[time].iter().find_map(|word| unit(word));
        let per = headings[rate].windows(2).find(|pair| pair[0] == "per");
        let rate_unit = per.and_then(|pair| unit(&pair[1]));
        Ok(Self {
            count,
            time,
            rate,
            time_unit: time_unit.unwrap_or(1.0),
            rate_unit: rate_unit.unwrap_or(1.0),
        })
    }
}

fn words(heading: &str) -> Vec<String> {
    let spelt_out = heading.to_lowercase().replace('/', " per ");
    let words = spelt_out.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_owned).collect()
}

fn unit(word: &str) -> Option<f64> {
    UNITS.iter().find(|(names, _)| names.contains(&word)).map(|&(_, seconds)| seconds)
}

/// The rows that are not empty.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut format = ReaderBuilder::new();
    format.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory with rows of any length has no way to fail.
    format.from_reader(text.as_bytes()).into_records().flatten().filter(|row| width(row) > 0)
}

/// One sound cell is enough, so that a first row with a flaw is not passed over as a title.
fn is_data(row: &StringRecord) -> bool {
    row.len() > 1 && (row.iter().any(cell::is_number) || cell::time(&row[0], None, 1.0).is_ok())
}

/// The columns up to the last that is filled.
fn width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

pub fn start_of(row: &StringRecord) -> usize {
    row.position().map_or(0, |position| position.byte() as usize)
}

/// The line of the row that starts here. The reader's own count stops short at empty lines.
pub fn line_at(text: &str, start: usize) -> usize {
    let (before, after) = text.as_bytes().split_at(start);
    let empty_lines = after.iter().take_while(|&&byte| byte == b'\n').count();
    1 + before.iter().filter(|&&byte| byte == b'\n').count() + empty_lines
}
