//! The fuzzy controller of Luís Fernando Orleans's thesis, "PROFUSE" (COPPE/UFRJ, 2013).

mod fuzzy;
mod histogram;
mod hooks;
mod provisioner;
mod rules;

use std::time::Duration;

use super::{Decision, Policy, View};
use crate::{Reading, Window};
use fuzzy::Inputs;
pub use histogram::Histogram;
use hooks::Hooks;
use provisioner::Provisioner;
pub use rules::{Rules, RulesError};

/// What the rule file does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The time between two decisions.
    pub period: Duration,
    /// What a message earns if it is on time, in the currency of the prices.
    pub message_value: f64,
    /// Whether a burst may grow the fleet between two decisions.
    pub hooks: bool,
    /// The time over which the hooks measure.
    pub hook_window: Duration,
    /// How long the hooks rest after the fleet has grown.
    pub hook_cooldown: Duration,
}

impl Default for Settings {
    /// The period and the value are the thesis's. It gives no times for the hooks, so those are ours.
    fn default() -> Self {
        Self {
            period: Duration::from_secs(120),
            message_value: 0.05,
            hooks: true,
            hook_window: Duration::from_secs(15),
            hook_cooldown: Duration::from_secs(60),
        }
    }
}

/// Asks fuzzy rules how many cores to add: once a period, and at once in a burst.
#[derive(Clone, Debug)]
pub struct Profuse {
    rules: Rules,
    histogram: Histogram,
    settings: Settings,
    period: Window,
    hook_window: Window,
    hooks: Hooks,
    hooks_rest_until: Duration,
    provisioner: Provisioner,
}

impl Profuse {
    /// A controller that expects days like the one in `histogram`.
    pub fn new(rules: Rules, histogram: Histogram, settings: Settings) -> Self {
        Self {
            rules,
            histogram,
            settings,
            period: Window::new(settings.period),
            hook_window: Window::new(settings.hook_window),
            hooks: Hooks::default(),
            hooks_rest_until: Duration::ZERO,
            provisioner: Provisioner::default(),
        }
    }

    fn inputs(&self, view: &View, reading: &Reading) -> Inputs {
        let capacity = f64::from(view.serving_cores().max(1)) * view.terms.core_rate;
        Inputs {
            util: view.utilisation(reading),
            miss: reading.miss_fraction() * 100.0,
            queue: reading.backlog / (capacity * view.terms.deadline.as_secs_f64()),
            load_change: self.histogram.change(view.now),
            time_left: histogram::time_to_next_hour(view.now)
                .div_duration_f64(self.settings.period),
        }
    }

    /// The latest figures, if they trip a hook.
    fn burst(&mut self, view: &View) -> Option<Inputs> {
        let recent = self.hook_window.add(&view.reading).filter(|_| self.settings.hooks)?;
        let inputs = self.inputs(view, &recent);
        (self.hooks.trip(view.now, inputs) && view.now >= self.hooks_rest_until).then_some(inputs)
    }

    fn resize(&mut self, view: &View, inputs: Inputs, may_shrink: bool) -> Option<Decision> {
        let change = self.rules.infer(inputs).round();
        let actions = if change > 0.0 {
            self.hooks_rest_until = view.now + self.settings.hook_cooldown;
            let loss = inputs.miss / 100.0 * self.settings.message_value;
            self.provisioner.expand(view, change as u32, loss)
        } else if change < 0.0 && may_shrink {
            self.provisioner.shrink(view, -change as u32)
        } else {
            return None;
        };
        let figures = Inputs::NAMES.into_iter().zip(inputs.values()).chain([("change", change)]);
        Decision::new(actions, &figures.collect::<Vec<_>>())
    }
}

impl Policy for Profuse {
    fn decide(&mut self, view: &View) -> Option<Decision> {
        self.histogram.learn(view.now, &view.reading);
        let burst = self.burst(view);
        let period = self.period.add(&view.reading).map(|reading| self.inputs(view, &reading));
        burst
            .and_then(|inputs| self.resize(view, inputs, false))
            .or_else(|| self.resize(view, period?, true))
            .or_else(|| Decision::new(vec![self.provisioner.finish_replacement(view)?], &[]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scaling::Action;
    use crate::{Instance, InstanceId, Terms};

    /// When ten cores at this utilisation are first resized, and how.
    fn first_decision(util: f64, hooks: bool) -> Option<(u64, Action)> {
        let settings = Settings { hooks, ..Settings::default() };
        let mut policy = Profuse::new(Rules::default(), Histogram::default(), settings);
        let terms = &Terms::default();
        let instance = |id| Instance { id, kind: 0, started: Duration::ZERO, serving: true };
        let instances = &Vec::from_iter((0..10).map(InstanceId).map(instance));
        let arrived = util * 10.0 * terms.core_rate;
        let reading = Reading { interval: Duration::from_secs(1), arrived, ..Reading::default() };
        (1..600).find_map(|second| {
            let now = Duration::from_secs(second);
            let decision = policy.decide(&View { now, reading, alarm: false, instances, terms })?;
            Some((second, decision.actions[0]))
        })
    }

    #[test]
    fn hooks_grow_the_fleet_early_and_never_shrink_it() {
        let Settings { period, hook_window, .. } = Settings::default();
        assert_eq!(first_decision(1.5, true), Some((hook_window.as_secs(), Action::Start(0))));
        assert_eq!(first_decision(1.5, false), Some((period.as_secs(), Action::Start(0))));
        assert_eq!(
            first_decision(0.1, true),
            Some((period.as_secs(), Action::Stop(InstanceId(0))))
        );
    }
}
