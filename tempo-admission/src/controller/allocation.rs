//! Divides the workers' time among topics, whether or not they all fit.

use super::demand::LEAST_SHARE;
use super::need::Room;
use super::pricing::Quote;
use super::{Demand, Limits, Reason, Refusal};
use crate::{Contender, achieved_rates};

/// Topics for which nothing is left still need a share to be served at all. Together they take at
/// most this percentage from the others, which no measurement could tell.
const SCRAPS: f64 = 0.01;

/// What every topic gets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// One for each topic, in order.
    pub topics: Vec<Allotment>,
    /// The percentage of the workers' time that can still be reserved.
    pub free_share: f64,
}

/// What one topic gets.
#[derive(Clone, Debug, PartialEq)]
pub struct Allotment {
    /// Its percentage of the workers' time, always above zero.
    pub share: f64,
    /// A further percentage that it has until somebody reserves it.
    pub lent: f64,
    /// The messages a second that it achieves while all traffic without a rate floods. There is
    /// none if it has no rate, or one that cannot be priced.
    pub predicted_rate: Option<f64>,
    /// The highest whole rate that it could ask for, with the others as they are.
    pub max_rate: Option<u64>,
    /// The fraction by which that exceeds its rate.
    pub headroom: Option<f64>,
    /// Why it is not guaranteed what it asks for, if it is not.
    pub shortfall: Option<Refusal>,
}

impl Allotment {
    /// Whether it gets what it asks for under any load.
    pub fn is_guaranteed(&self) -> bool {
        self.shortfall.is_none()
    }

    /// Its share and what it is lent.
    pub fn scheduled_share(&self) -> f64 {
        self.share + self.lent
    }

    fn new(share: f64, shortfall: Option<Refusal>) -> Self {
        Self { share, lent: 0.0, predicted_rate: None, max_rate: None, headroom: None, shortfall }
    }
}

impl Allocation {
    /// Whether every topic is guaranteed.
    pub fn fits(&self) -> bool {
        self.topics.iter().all(Allotment::is_guaranteed)
    }

    pub(super) fn settle(
        demands: &[Demand],
        quotes: &[Quote],
        workers: f64,
        limits: &Limits,
    ) -> Self {
        let mut room = Room::all(limits);
        let mut topics: Vec<_> = demands
            .iter()
            .zip(quotes)
            .map(|(demand, quote)| seat(demand, quote, &mut room))
            .collect();
        for guaranteed in [true, false] {
            for (topic, quote) in topics.iter_mut().zip(quotes) {
                if topic.is_guaranteed() == guaranteed {
                    top_up(topic, quote, &mut room);
                }
            }
        }
        for ((topic, quote), demand) in topics.iter_mut().zip(quotes).zip(demands) {
            topic.max_rate = match &topic.shortfall {
                Some(refusal) => refusal.max_rate.filter(|_| matches!(quote, Quote::Rate { .. })),
                None => quote.max_rate(room.with(topic.share, quote.bandwidth())),
            };
            topic.headroom =
                topic.max_rate.zip(demand.load).map(|(most, load)| most as f64 / load.rate - 1.0);
        }
        let free_share = feed_the_starved(&mut topics, room.share, limits);
        lend(&mut topics, quotes, free_share);
        predict(&mut topics, quotes, workers);
        Self { topics, free_share }
    }
}

/// Gives a topic the least with which it is guaranteed, or failing that its declared share.
fn seat(demand: &Demand, quote: &Quote, room: &mut Room) -> Allotment {
    let quote = if demand.saved_share.is_some() { &quote.lenient() } else { quote };
    let shortfall = quote.fit(*room).err();
    let (share, bandwidth) = match shortfall {
        None => (quote.share(), quote.bandwidth()),
        Some(_) if room.holds(demand.least_share()) => (demand.least_share(), 0.0),
        Some(_) => (0.0, 0.0),
    };
    room.take(share, bandwidth);
    Allotment::new(share, shortfall)
}

/// Gives a topic as much more of what it should have as is left.
fn top_up(topic: &mut Allotment, quote: &Quote, room: &mut Room) {
    let own_room = room.with(topic.share, 0.0);
    if !topic.is_guaranteed()
        && let Err(refusal) = quote.fit(own_room)
    {
        // Later topics have been seated since, so less is left than it was told.
        topic.shortfall = Some(refusal);
    }
    let wanted = quote.share().max(topic.share);
    let share = if own_room.holds(wanted) { wanted } else { own_room.share };
    room.take(share - topic.share, 0.0);
    topic.share = share;
}

/// A share that covers a rate in batches makes its messages wait for each other under load. So up
/// to half of what nobody has reserved is lent, for them to go one by one.
fn lend(topics: &mut [Allotment], quotes: &[Quote], free_share: f64) {
    let granted = (free_share / 2.0 / quotes.iter().map(Quote::wish).sum::<f64>()).min(1.0);
    for (topic, quote) in topics.iter_mut().zip(quotes) {
        topic.lent = (quote.wish() * granted / LEAST_SHARE).floor() / LEAST_SHARE.recip();
    }
}

/// Returns the share that is still free.
fn feed_the_starved(topics: &mut [Allotment], free_share: f64, limits: &Limits) -> f64 {
    let is_starved = |topic: &Allotment| !topic.is_guaranteed() && topic.share < LEAST_SHARE;
    let starved = topics.iter().filter(|topic| is_starved(topic)).count() as f64;
    let scraps = (starved * LEAST_SHARE).min(SCRAPS.max(free_share));
    let held = limits.reservable() - free_share;
    let kept = if scraps > free_share { (limits.reservable() - scraps) / held } else { 1.0 };
    for topic in topics {
        topic.share = if is_starved(topic) { scraps / starved } else { topic.share * kept };
    }
    (free_share - scraps).max(0.0)
}

fn predict(topics: &mut [Allotment], quotes: &[Quote], workers: f64) {
    let unreserved_share = 100.0 - topics.iter().map(Allotment::scheduled_share).sum::<f64>();
    let contender = |(topic, quote): (&Allotment, &Quote)| match quote {
        Quote::Rate { rate, price, .. } => price.contender(topic.scheduled_share(), *rate),
        _ => Contender::flood(topic.share),
    };
    let unreserved = (unreserved_share > 0.0).then(|| Contender::flood(unreserved_share));
    let contenders: Vec<_> = topics.iter().zip(quotes).map(contender).chain(unreserved).collect();
    let rates = achieved_rates(workers, &contenders);
    for ((topic, quote), rate) in topics.iter_mut().zip(quotes).zip(rates) {
        topic.predicted_rate = match (quote, &topic.shortfall) {
            (_, Some(Refusal { reason: Reason::Bandwidth { .. }, max_rate: Some(most) })) => {
                Some(rate.min(*most as f64))
            }
            (Quote::Rate { .. }, _) => Some(rate),
            _ => None,
        };
    }
}
