//! Scores as lines of text. Columns have fixed widths, so each scenario is printed as it ends.

use super::scenario::{Metric, Target, three_digits};
use super::score::{Entry, Row, Score};

/// The column headings, for a server and perhaps its rival.
pub fn heading(server: &str, rival: Option<&str>) -> String {
    let mut line = format!("{:<24}{:<14}{}", "scenario", "metric", side(server, "CPU"));
    match rival {
        Some(rival) => line += &format!("{}{:>8}{:>10}", side(rival, "CPU"), "ratio", "target"),
        None => line += "  what it is",
    }
    line
}

pub fn lines(score: &Score) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, row) in score.rows.iter().enumerate() {
        let (name, about) = if index == 0 { (&*score.scenario, &*score.about) } else { ("", "") };
        let own = measured(row.metric, row.figure, &score.entries[0]);
        let rest = match row.rival_entry {
            Some(rival) => {
                measured(row.metric, row.rival_figure, &score.entries[rival]) + &verdict(row)
            }
            None => format!("  {about}"),
        };
        lines
            .push(format!("{name:<24}{:<14}{own}{rest}", row.metric.label()).trim_end().to_owned());
    }
    lines.extend(score.notes.iter().map(|note| format!("  ({note})")));
    lines
}

/// What follows the last scenario.
pub fn footer(scores: &[Score]) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        "CPU is the server's and the generator's, in percent of a core.".to_owned(),
    ];
    let mut trials = scores.iter().flat_map(|score| &score.entries).flat_map(|entry| &entry.trials);
    if trials.any(|trial| trial.outcome.priority_refused) {
        lines.push(
            "Real-time priority was refused, so latencies may include waits in the generator."
                .to_owned(),
        );
    }
    if scores.iter().all(|score| score.sound) {
        lines.push("The server under test delivered everything it owed, in order.".to_owned());
    }
    let compared =
        scores.iter().flat_map(|score| &score.rows).filter(|row| row.rival_entry.is_some());
    let verdicts: Vec<bool> = compared.filter_map(|row| row.met).collect();
    if !verdicts.is_empty() {
        lines.push(format!(
            "Targets met: {} of {}.",
            verdicts.iter().filter(|&&met| met).count(),
            verdicts.len()
        ));
    }
    lines
}

fn side(figure: &str, cpu: &str) -> String {
    format!("{figure:>13}{cpu:>9}")
}

fn measured(metric: Metric, figure: Option<f64>, entry: &Entry) -> String {
    let percent = |cores: Option<f64>| or_dash(cores.map(|cores| format!("{:.0}", cores * 100.0)));
    let server = percent(entry.median(|outcome| outcome.server_cpu));
    let generator = percent(entry.median(|outcome| outcome.generator_cpu));
    side(&or_dash(figure.map(|figure| metric.show(figure))), &format!("{server}/{generator}"))
}

fn verdict(row: &Row) -> String {
    let ratio = or_dash(row.ratio.map(|ratio| three_digits(ratio) + "x"));
    let target = match row.target {
        Target::Times(times) => format!("{times}x"),
        Target::Figure(figure) => row.metric.show(figure),
        Target::None => String::new(),
    };
    let met = row.met.map_or("", |met| if met { "met" } else { "MISSED" });
    format!("{ratio:>8}{target:>10}  {met}")
}

fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}
