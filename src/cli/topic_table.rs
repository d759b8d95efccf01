//! Topics and what they get, as a table for `tempo plan` and `tempo topic list`.

use std::iter;

use anyhow::Result;
use indicatif::HumanCount;
use tempo_broker::TopicStatus;
use unicode_width::UnicodeWidthStr;

use super::output::Output;

const HEADINGS: [&str; 8] =
    ["topic", "share", "rate", "predicted", "max rate", "headroom", "guaranteed", "subjects"];
/// A longer name pushes its own row aside, and not every row.
const MAX_WIDTH: usize = 40;

type Row = [String; HEADINGS.len()];

/// Prints a row for each topic and one for unreserved traffic, then why any is not guaranteed.
pub fn print(output: &mut Output, topics: &[TopicStatus], unreserved_share: f64) -> Result<()> {
    let mut unreserved = Row::default();
    (unreserved[0], unreserved[1]) = ("unreserved".to_owned(), percent(unreserved_share));
    let headings = iter::once(HEADINGS.map(str::to_owned));
    let rows: Vec<Row> = headings.chain(topics.iter().map(row)).chain([unreserved]).collect();
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(MAX_WIDTH)
    });
    for [name, figures @ .., subjects] in &rows {
        let figures = iter::zip(figures, &widths[1..]);
        let figures: String = figures.map(|(cell, &width)| format!("  {cell:>width$}")).collect();
        let padding = " ".repeat(widths[0].saturating_sub(name.width()));
        let line = format!("{name}{padding}{figures}  {subjects}");
        output.line(format_args!("{}", line.trim_end()))?;
    }
    for topic in topics {
        if let Some(reason) = &topic.reason {
            output.line(format_args!("Topic {:?} is not guaranteed: {reason}", topic.name))?;
        }
    }
    Ok(())
}

/// To the smallest share that can be asked for, without trailing zeros.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 1e4)
}

fn row(topic: &TopicStatus) -> Row {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let per_second = |rate: Option<f64>| {
        or_dash(rate.map(|rate| match rate {
            ..100.0 => format!("{}/s", (rate * 1e3).round() / 1e3),
            _ => format!("{}/s", HumanCount(rate.round() as u64)),
        }))
    };
    [
        topic.name.clone(),
        percent(topic.share),
        per_second(topic.rate),
        per_second(topic.predicted_rate),
        per_second(topic.max_rate.map(|rate| rate as f64)),
        or_dash(topic.headroom.map(|headroom| format!("{:+.0}%", headroom * 100.0))),
        if topic.guaranteed { "yes" } else { "NO" }.to_owned(),
        topic.subjects.join(" "),
    ]
}
