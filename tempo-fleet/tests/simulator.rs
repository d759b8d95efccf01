//! The simulator against known results, and the policies in it.

use std::time::Duration;

use tempo_fleet::{
    InstanceId, Terms,
    scaling::{
        Action, Decision, Metric, Policy, Predictive, Static, Threshold, Utilisation, View,
        profuse::{Histogram, Profuse, Rules, Settings},
    },
    simulator::{Point, Report, Scenario, Workload, WorkloadError, simulate},
};

/// A policy made of a function.
struct Scripted<F>(F);

impl<F: FnMut(&View) -> Vec<Action>> Policy for Scripted<F> {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        Decision::new(self.0(view), &[])
    }
}

fn workload(points: &[(u64, f64)]) -> Result<Workload, WorkloadError> {
    let point = |&(seconds, rate)| Point { at: Duration::from_secs(seconds), rate };
    Workload::new(points.iter().map(point).collect())
}

/// A scenario from times in seconds and loads in cores, each core serving a million a second.
fn trace(points: &[(u64, f64)]) -> Scenario {
    let points: Vec<_> = points.iter().map(|&(at, cores)| (at, cores * 1e6)).collect();
    Scenario::new(workload(&points).unwrap(), Terms { core_rate: 1e6, ..Terms::default() })
}

fn built_in(name: &str) -> Scenario {
    let terms = Terms::default();
    Scenario::new(Workload::built_in(name, terms.core_rate).unwrap(), terms)
}

fn run(scenario: &Scenario, mut policy: impl Policy) -> Report {
    simulate(scenario, &mut policy).unwrap()
}

fn watch(scenario: &Scenario, mut observe: impl FnMut(&View)) -> Report {
    let observer = |view: &View| {
        observe(view);
        Vec::new()
    };
    run(scenario, Scripted(observer))
}

fn cores_at(report: &Report, seconds: f64) -> f64 {
    report.series.iter().find(|sample| sample.seconds >= seconds).unwrap().capacity / 1e6
}

#[test]
fn the_queue_is_as_long_as_pollaczek_and_khinchine_say() {
    // One server that takes a second for each message is the M/D/1 queue.
    for load in [0.5, 0.8] {
        let types = Terms::default().types[..1].to_vec();
        let terms = Terms { types, max_instances: 1, core_rate: 1.0, ..Terms::default() };
        let scenario = Scenario::new(workload(&[(0, load), (1_000_000, load)]).unwrap(), terms);
        let mut mean = 0.0;
        watch(&scenario, |view| mean += view.reading.backlog / 1e6);
        let expected = load * load / (2.0 * (1.0 - load));
        assert!((mean / expected - 1.0).abs() < 0.04, "{mean} against {expected}");
    }
}

#[test]
fn an_overloaded_fleet_drops_the_excess_and_is_late_with_the_rest() {
    let mut scenario = trace(&[(0, 8.0), (6000, 8.0)]);
    scenario.terms.max_instances = 1;
    let report = run(&scenario, Predictive::default());
    // Four cores serve for 6,000 s, and then the 60 s that are queued. Only the first 4 s are on time.
    assert!((report.availability - 0.505).abs() < 1e-4, "{}", report.availability);
    assert!((report.miss_fraction - (1.0 - 4.0 / 6000.0)).abs() < 1e-5, "{}", report.miss_fraction);
}

#[test]
fn each_hour_begun_is_paid_and_a_boot_takes_time() {
    let script = |view: &View| match view.now.as_secs() {
        900 => vec![Action::Start(1)],
        5400 => vec![Action::Stop(InstanceId(1)), Action::Stop(InstanceId(0))],
        _ => Vec::new(),
    };
    let report = run(&trace(&[(0, 0.5), (7200, 0.5)]), Scripted(script));
    assert_eq!((report.starts, report.stops), (1, 1), "the last instance stays");
    assert_eq!(report.core_hours, 2.0 + 2.0 * 1.25);
    assert!((report.cost - (2.0 * 0.02 + 2.0 * 0.34)).abs() < 1e-9);
    assert_eq!([930.0, 1200.0, 5500.0].map(|at| cores_at(&report, at)), [1.0, 3.0, 1.0]);
}

#[test]
fn a_seed_decides_the_run_and_every_policy_meets_the_same_load() {
    let scenario = built_in("bursts");
    let report = run(&scenario, Predictive::default());
    assert_eq!(report, run(&scenario, Predictive::default()));
    assert_eq!(report.messages, run(&scenario, Utilisation::default()).messages);
    assert_ne!(report.messages, watch(&Scenario { seed: 1, ..scenario }, |_| {}).messages);
}

#[test]
fn a_policy_cannot_tell_two_futures_apart() {
    let readings = |last: f64| {
        let mut readings = Vec::new();
        let scenario = trace(&[(0, 3.0), (100, 3.0), (100, last), (200, last)]);
        watch(&scenario, |view| readings.push((view.reading, view.alarm)));
        readings
    };
    let (calm, stormy) = (readings(3.0), readings(30.0));
    assert_eq!(calm[..100], stormy[..100]);
    assert_ne!(calm[100], stormy[100]);
}

#[test]
fn every_scaling_policy_follows_a_load_up_and_down() {
    let scenario = trace(&[(0, 2.0), (20_000, 20.0), (40_000, 2.0), (43_200, 2.0)]);
    let thresholds = [Metric::Cpu, Metric::Memory, Metric::Connections].map(Threshold::new);
    let others = [run(&scenario, Utilisation::default()), run(&scenario, Predictive::default())];
    for report in thresholds.map(|policy| run(&scenario, policy)).into_iter().chain(others) {
        assert_eq!(report.miss_fraction, 0.0);
        assert!((20.0..30.0).contains(&cores_at(&report, 20_000.0)));
        assert!(cores_at(&report, 43_000.0) <= 6.0);
    }
}

#[test]
fn predictive_counts_what_is_booting_and_shrinks_only_after_calm() {
    let step = [(0, 7.0), (1000, 7.0), (1000, 14.0), (2000, 14.0), (2000, 7.0), (3000, 7.0)];
    let report = run(&trace(&step), Predictive::default());
    assert!(report.starts <= 20, "{}", report.starts);
    // A minute to measure the step, two to boot, and two to clear the backlog.
    assert!(report.series.iter().all(|s| s.seconds < 1300.0 || s.miss_fraction == 0.0));
    assert!(cores_at(&report, 2100.0) >= 14.0);
    assert!(cores_at(&report, 2900.0) < 14.0);
}

#[test]
fn predictive_rents_larger_types_when_the_instances_run_out() {
    let mut scenario = trace(&[(0, 2.0), (20_000, 25.0)]);
    scenario.terms.max_instances = 10;
    let report = run(&scenario, Predictive::default());
    assert!(cores_at(&report, 19_900.0) > 25.0);
    assert!(report.miss_fraction < 0.01, "{}", report.miss_fraction);
}

#[test]
fn alarms_cut_the_misses_of_a_fixed_utilisation_in_bursts() {
    let mut scenario = built_in("bursts");
    scenario.workload.bursts.as_mut().unwrap().rise = 0.6;
    let with = run(&scenario, Utilisation::default());
    let without = run(&Scenario { alarms: false, ..scenario }, Utilisation::default());
    assert!(with.miss_fraction < 0.7 * without.miss_fraction);
}

#[test]
fn a_static_fleet_misses_nothing_and_takes_far_more_cores() {
    let scenario = built_in("peaks");
    let fixed = run(&scenario, Static::for_peak(scenario.workload.peak_rate(), &scenario.terms));
    assert_eq!((fixed.miss_fraction, fixed.stops), (0.0, 0));
    assert!(fixed.core_hours > 1.7 * run(&scenario, Predictive::default()).core_hours);
}

#[test]
fn predictive_halves_the_misses_of_profuse_with_fewer_cores_on_seeds_that_tuned_neither() {
    for name in Workload::BUILT_IN {
        let (mut misses, mut core_hours) = ([0.0; 2], [0.0; 2]);
        for seed in 100..110 {
            let scenario = Scenario { seed, ..built_in(name) };
            let history = Histogram::of_day(|at| scenario.workload.rate_at(at));
            let profuse = Profuse::new(Rules::default(), history, Settings::default());
            let reports = [run(&scenario, Predictive::default()), run(&scenario, profuse)];
            for (policy, report) in reports.iter().enumerate() {
                misses[policy] += report.miss_fraction;
                core_hours[policy] += report.core_hours;
            }
        }
        assert!(misses[0] <= misses[1] / 2.0, "{name}: {misses:?}");
        assert!(core_hours[0] <= core_hours[1], "{name}: {core_hours:?}");
    }
}

#[test]
fn no_load_at_all_is_no_failure() {
    let report = run(&trace(&[(0, 0.0), (3600, 0.0)]), Predictive::default());
    assert_eq!((report.miss_fraction, report.availability, report.core_hours), (0.0, 1.0, 1.0));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    assert_eq!(workload(&[]), Err(WorkloadError::TooShort));
    assert_eq!(workload(&[(5, 1.0), (4, 1.0)]), Err(WorkloadError::Backwards(1)));
    assert_eq!(workload(&[(0, f64::NAN), (4, 1.0)]), Err(WorkloadError::BadRate(0)));
    assert_eq!(workload(&[(0, 1.0), (u64::MAX, 1.0)]), Err(WorkloadError::TooLong(1)));

    let mut scenario = built_in("peaks");
    scenario.terms.deadline = Duration::from_millis(100);
    let error = simulate(&scenario, &mut Predictive::default()).unwrap_err();
    assert!(error.to_string().contains("deadline"), "{error}");
}
