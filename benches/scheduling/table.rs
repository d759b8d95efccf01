//! The summary as text: a table for each part under test.

use crate::summary::{Summary, show_rate};

pub fn print(summaries: &[Summary]) {
    for part in summaries.chunk_by(|one, next| one.case.part == next.case.part) {
        let case = part[0].case;
        let names = case.contenders.iter().map(|contender| contender.name.to_owned());
        let baseline = case.contenders.get(1).map(|baseline| format!("vs {}", baseline.name));
        println!();
        print_line(
            &format!("{}: {} a second", case.part, case.steps),
            ["threads".to_owned()].into_iter().chain(names).chain(baseline).chain(["vs 1".into()]),
        );
        for Summary { case, rows } in part {
            for (index, row) in rows.iter().enumerate() {
                let rates = row.rates.iter().copied().map(show_rate);
                let ratios = row.lead.into_iter().chain([row.speed_up]).map(|x| format!("{x:.2}x"));
                print_line(
                    if index == 0 { &case.workload } else { "" },
                    [row.threads.to_string()].into_iter().chain(rates).chain(ratios),
                );
            }
        }
    }
}

fn print_line(label: &str, cells: impl Iterator<Item = String>) {
    let cells: String = cells.map(|cell| format!("{cell:>11}")).collect();
    println!("{label:<36}{cells}");
}
