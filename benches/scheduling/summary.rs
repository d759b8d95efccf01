//! Figures that can be compared with each other.
//!
//! Criterion finishes one benchmark before it starts the next. On a virtual machine the cost of
//! sharing a cache line can change severalfold in that time, as the host moves the cores about.
//! So here the contenders take short rounds in turn, and a ratio compares rounds of the same pass.

use indicatif::ProgressIterator;

use crate::case::Case;
use crate::threads;

/// Odd, so that the median is one of them.
const PASSES: usize = 15;

/// The rates of one pass through a case, by count of threads and then by contender.
type Pass = Vec<Vec<f64>>;

pub struct Summary<'a> {
    pub case: &'a Case,
    pub rows: Vec<Row>,
}

/// The medians for one count of threads.
pub struct Row {
    pub threads: usize,
    /// Steps a second, for each contender.
    pub rates: Vec<f64>,
    /// The first contender against itself on one thread.
    pub speed_up: f64,
    /// The first contender against the second.
    pub lead: Option<f64>,
}

/// Every pass goes through all the cases, so that each case samples the whole time.
pub fn measure(cases: &[Case]) -> Vec<Summary<'_>> {
    let mut passes = vec![Vec::new(); cases.len()];
    for _ in (0..PASSES).progress() {
        cases.iter().zip(&mut passes).for_each(|(case, passes)| passes.push(pass(case)));
    }
    cases.iter().zip(passes).map(|(case, passes)| Summary::of(case, &passes)).collect()
}

fn pass(case: &Case) -> Pass {
    let rates = |&threads| case.contenders.iter().map(|each| (each.round)(threads)).collect();
    case.threads.iter().map(rates).collect()
}

impl<'a> Summary<'a> {
    fn of(case: &'a Case, passes: &[Pass]) -> Self {
        let contenders = case.contenders.len();
        let row = |(row, &threads): (usize, _)| Row {
            threads,
            rates: (0..contenders).map(|each| median(passes, |pass| pass[row][each])).collect(),
            speed_up: median(passes, |pass| pass[row][0] / pass[0][0]),
            lead: (contenders > 1).then(|| median(passes, |pass| pass[row][0] / pass[row][1])),
        };
        Self { case, rows: case.threads.iter().enumerate().map(row).collect() }
    }
}

fn median(passes: &[Pass], figure: impl Fn(&Pass) -> f64) -> f64 {
    let mut figures: Vec<_> = passes.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Where and how the figures were taken, line by line.
pub fn caption() -> [String; 3] {
    let cpu = tempo_load::system::cpu_model().unwrap_or_else(|| "Unknown CPU".to_owned());
    let cores = counted(threads::cores(), "core");
    [
        format!("{cpu}, {cores}. The load generator shares the cores with the broker."),
        format!(
            "Medians of {PASSES} interleaved rounds; higher is better. \
             A ratio is the median of the rounds' ratios."
        ),
        "The locked queue is a binary heap behind a parking_lot mutex.".to_owned(),
    ]
}

/// Such as `1 core` or `2 cores`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `19.8 k` or `4.25 M`.
pub fn show_rate(rate: f64) -> String {
    if rate < 1e6 { format!("{:.1} k", rate / 1e3) } else { format!("{:.2} M", rate / 1e6) }
}
