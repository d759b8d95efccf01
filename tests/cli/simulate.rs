//! `tempo simulate`.

use crate::*;

/// Two hours that need 2 to 8 brokers of 100 messages a second.
const TRACE: &str = "time,rate\n0,200\n3600,800\n7200,200\n";

/// `tempo simulate` in a folder that has these files.
fn simulate(folder: &TempDir, files: &[(&str, &[u8])], line: &str) -> Command {
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut command = tempo(&["simulate"]);
    command.args(line.split(' ')).current_dir(folder);
    command
}

fn on_trace(trace: &[u8], line: &str) -> Value {
    let line = format!("--workload day.csv --capacity 100 --json {line}");
    Run::start(&mut simulate(&TempDir::new().unwrap(), &[("day.csv", trace)], &line)).json()
}

#[test]
fn a_seed_decides_the_run() {
    let run = |seed| {
        Run::start(&mut tempo(&["simulate", "--workload", "bursts", "--json", "--seed", seed]))
            .json()
    };
    let first = run("7");
    assert_eq!(first["policy"], "predictive");
    assert_eq!(first, run("7"));
    assert_ne!(first["messages"], run("8")["messages"]);
}

#[test]
fn a_fixed_fleet_costs_its_rent_and_misses_if_it_is_too_small() {
    let ample = on_trace(TRACE.as_bytes(), "--min 12 --max 12 --cores 2 --price 0.5");
    assert_eq!([&ample["core_hours"], &ample["cost"]], [48.0, 12.0]);
    assert_eq!([&ample["miss_fraction"], &ample["availability"]], [0.0, 1.0]);
    let small = on_trace(TRACE.as_bytes(), "--max 3");
    assert!(small["miss_fraction"].as_f64().unwrap() > 0.3, "{small}");
}

#[test]
fn a_spreadsheets_export_gives_the_same_result() {
    let export = "\u{feff}Load\r\nTime\tRate\r\n08:00\t200\r\n09:00\t800,0\r\n10:00\t200\r\n\t\r\n";
    let utf16: Vec<u8> = export.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(on_trace(&utf16, "--seed 1"), on_trace(TRACE.as_bytes(), "--seed 1"));
}

#[test]
fn policies_are_compared_in_a_table_and_a_chart() {
    let folder = TempDir::new().unwrap();
    let policies = ["predictive", "profuse", "utilisation", "threshold", "static"];
    let line = format!(
        "--workload <a>.csv --capacity 100 --chart out.svg --policy {}",
        policies.join(",")
    );
    let table = Run::start(&mut simulate(&folder, &[("<a>.csv", TRACE.as_bytes())], &line)).text();
    let names: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, [&["Simulated:", "policy"][..], &policies].concat());
    let svg = fs::read_to_string(folder.path().join("out.svg")).unwrap();
    assert!(svg.contains("Simulated: &lt;a&gt;.csv"));
    assert!(policies.iter().all(|policy| svg.contains(policy)));
}

#[test]
fn edited_rules_change_what_profuse_does() {
    let folder = TempDir::new().unwrap();
    let stops = |rules: &str| {
        let files = [("day.csv", TRACE.as_bytes()), ("my.rules", rules.as_bytes())];
        let line = "--policy profuse --rules my.rules --workload day.csv --capacity 100 --json";
        Run::start(&mut simulate(&folder, &files, line)).json()["stops"].as_u64().unwrap()
    };
    let rules = Run::start(&mut tempo(&["simulate", "--print-rules"])).text();
    assert!(stops(&rules) > 0);
    assert_eq!(stops(&rules.replace("then shrink", "then hold")), 0);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = TempDir::new().unwrap();
    let files = [
        ("day.csv", TRACE.as_bytes()),
        ("bad.csv", b"time,rate\r\n\r\n0,1\r\n60,many\r\n"),
        ("bad.rules", b"version 1\n\nif cpu is high then expand\n"),
    ];
    for (line, words) in [
        ("--workload bad.csv --capacity 1", "bad.csv: line 4: `many` is not a number"),
        ("--policy profuse --rules bad.rules", "bad.rules: line 3: expected an input"),
        ("--policy profuse --rules /dev/zero", "is over 64 KiB"),
        ("--rules bad.rules", "need --policy profuse"),
        ("--workload day.csv", "needs --capacity"),
        ("--workload peeks", "peaks, bursts, growing, falling"),
        ("--min 5 --max 4", "--min 5 is above --max 4"),
        ("--cores 4 --larger 2:1", "above 4"),
    ] {
        assert_fails_in_one_line(&mut simulate(&folder, &files, line), words);
    }
    assert_wrong_argument(&mut tempo(&["simulate", "--capacity", "nan"]), "expected a number");
}
