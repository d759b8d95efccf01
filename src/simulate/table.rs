//! Outcomes as lines of text.

use tempo_fleet::simulator::Report;

use super::Outcome;

/// A column's heading, and how to fill it.
type Column = (&'static str, fn(&Report) -> String);

const COLUMNS: [Column; 6] = [
    ("missed", |report| format!("{:.4}%", report.miss_fraction * 100.0)),
    ("availability", |report| format!("{:.4}%", report.availability * 100.0)),
    ("core-hours", |report| format!("{:.1}", report.core_hours)),
    ("cost", |report| format!("{:.2}", report.cost)),
    ("starts", |report| report.starts.to_string()),
    ("stops", |report| report.stops.to_string()),
];

pub fn lines(outcomes: &[Outcome]) -> Vec<String> {
    let names = outcomes.iter().map(|outcome| outcome.policy.to_string());
    let mut lines: Vec<_> =
        ["policy".to_owned()].into_iter().chain(names).map(|name| format!("{name:<11}")).collect();
    for (heading, fill) in COLUMNS {
        let figures = outcomes.iter().map(|outcome| fill(&outcome.report));
        let cells: Vec<_> = [heading.to_owned()].into_iter().chain(figures).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &format!("  {cell:>width$}");
        }
    }
    lines
}
