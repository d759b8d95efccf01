//! From trials to medians, ratios and verdicts.

use serde::Serialize;
use tempo_load::{Outcome, Workload};

use super::scenario::{Metric, Scenario, Target, Trial};

/// Everything that was measured in one scenario.
#[derive(Serialize)]
pub struct Score {
    pub scenario: String,
    pub about: String,
    pub rows: Vec<Row>,
    /// The server under test, then each setting of its rival.
    pub entries: Vec<Entry>,
    /// What a reader should know about the entries that the rows show.
    pub notes: Vec<String>,
    /// Whether the server under test delivered everything it owed, in order, in every round.
    pub sound: bool,
}

/// One server's rounds.
#[derive(Serialize)]
pub struct Entry {
    pub server: &'static str,
    pub setting: Option<String>,
    pub trials: Vec<Trial>,
}

/// One metric, compared.
#[derive(Serialize)]
pub struct Row {
    pub metric: Metric,
    pub figure: Option<f64>,
    pub rival_figure: Option<f64>,
    /// The entry of the rival's best setting for this metric.
    pub rival_entry: Option<usize>,
    /// How many times better the server is than its rival.
    pub ratio: Option<f64>,
    pub target: Target,
    /// None if there is no target, or nothing to compare with.
    pub met: Option<bool>,
}

impl Score {
    pub fn new(scenario: &Scenario, entries: Vec<Entry>) -> Self {
        let workload = &scenario.setup.workload;
        let sound = entries[0]
            .outcomes()
            .flat_map(|outcome| &outcome.streams)
            .all(|got| got.throughput.is_some());
        let row = |&(metric, target): &(Metric, Target)| {
            let figure_of = |index: usize| {
                median(entries[index].trials.iter().map(|trial| metric.read(workload, trial)))
            };
            let merit =
                |index: usize| figure_of(index).map_or(0.0, |figure| metric.advantage(figure, 1.0));
            let rival_entry = (1..entries.len()).max_by(|&a, &b| merit(a).total_cmp(&merit(b)));
            let (figure, rival_figure) = (figure_of(0), rival_entry.and_then(figure_of));
            let advantage = |other: Option<f64>| Some(metric.advantage(figure?, other?));
            let met = match target {
                Target::None => None,
                _ if !sound || figure.is_none() => Some(false),
                Target::Times(times) => advantage(rival_figure).map(|ratio| ratio >= times),
                Target::Figure(goal) => advantage(Some(goal)).map(|ratio| ratio >= 1.0),
            };
            let ratio = advantage(rival_figure).filter(|ratio| ratio.is_finite());
            Row { metric, figure, rival_figure, rival_entry, ratio, target, met }
        };
        let rows: Vec<Row> = scenario.checks.iter().map(row).collect();
        let shown = entries
            .iter()
            .enumerate()
            .filter(|&(index, _)| index == 0 || rows[0].rival_entry == Some(index));
        let notes = shown.filter_map(|(_, entry)| entry.note(workload)).collect();
        Self {
            scenario: scenario.name.clone(),
            about: scenario.about.clone(),
            rows,
            entries,
            notes,
            sound,
        }
    }
}

impl Entry {
    /// The median over the rounds of something that a run reports.
    pub fn median(&self, read: impl Fn(&Outcome) -> Option<f64>) -> Option<f64> {
        median(self.trials.iter().map(|trial| read(&trial.outcome)))
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.trials
            .iter()
            .flat_map(|trial| [Some(&trial.outcome), trial.baseline.as_ref()])
            .flatten()
    }

    /// Whatever went wrong or fell short, summed over the rounds.
    fn note(&self, workload: &Workload) -> Option<String> {
        let total = |count: &dyn Fn(&Outcome) -> u64| self.outcomes().map(count).sum::<u64>();
        let mut counts =
            vec![(total(&|outcome| outcome.disconnections), "disconnected".to_owned())];
        for (index, stream) in workload.streams.iter().enumerate() {
            let missing = if stream.lossy { "dropped or still queued" } else { "LOST" };
            counts.extend([
                (
                    total(&|outcome| outcome.streams[index].lost),
                    format!("{missing} on {}", stream.subject),
                ),
                (
                    total(&|outcome| outcome.streams[index].disordered),
                    format!("OUT OF ORDER on {}", stream.subject),
                ),
                (
                    total(&|outcome| outcome.streams[index].unsent),
                    format!("not accepted on {}", stream.subject),
                ),
            ]);
        }
        let counts = counts.into_iter().filter(|&(count, _)| count > 0);
        let mut remarks: Vec<String> =
            counts.map(|(count, what)| format!("{count} {what}")).collect();
        let storms = (0..workload.storms.len())
            .filter_map(|index| self.median(|outcome| Some(outcome.storm_rates[index])));
        remarks.extend(storms.map(|rate| format!("storm at {}", Metric::Rate.show(rate))));
        if self.outcomes().any(|outcome| outcome.generator_saturated) {
            remarks.push("generator saturated".to_owned());
        }
        (!remarks.is_empty()).then(|| format!("{}: {}", self.server, remarks.join(", ")))
    }
}

/// The median of the rounds that have a figure.
fn median(figures: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut figures: Vec<f64> = figures.flatten().collect();
    figures.sort_by(f64::total_cmp);
    let last = figures.len().checked_sub(1)?;
    Some(figures[last / 2].midpoint(figures[last.div_ceil(2)]))
}

#[cfg(test)]
mod tests {
    use tempo_load::StreamOutcome;

    use super::*;
    use crate::bench::catalog;

    /// One round for each rate; `None` is a round that lost a message.
    fn entry(rates: &[Option<f64>]) -> Entry {
        let trial = |&throughput: &Option<f64>| {
            let stream = StreamOutcome {
                throughput,
                lost: throughput.is_none().into(),
                ..Default::default()
            };
            Trial {
                outcome: Outcome { streams: vec![stream], ..Default::default() },
                baseline: None,
            }
        };
        Entry { server: "it", setting: None, trials: rates.iter().map(trial).collect() }
    }

    fn score(own: &[Option<f64>]) -> Score {
        let seven_times =
            catalog::all().into_iter().find(|scenario| scenario.name == "throughput/16");
        let rivals = [entry(&[Some(1.0)]), entry(&[Some(1.0), Some(3.0)]), entry(&[None])];
        Score::new(&seven_times.unwrap(), [entry(own)].into_iter().chain(rivals).collect())
    }

    #[test]
    fn the_median_is_compared_with_the_rivals_best_setting() {
        let row = &score(&[Some(90.0), Some(1.0), Some(14.0)]).rows[0];
        assert_eq!((row.rival_entry, row.ratio, row.met), (Some(2), Some(7.0), Some(true)));
        assert_eq!(score(&[Some(13.0)]).rows[0].met, Some(false));
    }

    #[test]
    fn one_round_with_loss_misses_the_target_however_fast_the_others_were() {
        let score = score(&[Some(90.0), None, Some(90.0)]);
        assert_eq!((score.sound, score.rows[0].met), (false, Some(false)));
        assert_eq!(score.notes, ["it: 1 LOST on bench.logs"]);
    }
}
