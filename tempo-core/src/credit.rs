//! Credit: who is served next, among topics and among the tasks of one topic.
//!
//! An account records how far its owner has spent on a shared virtual clock, on which one full
//! credit is [`FULL`] ticks whatever the owner's share. Its balance is the distance from there to
//! the clock's `now`, so advancing `now` restores everybody's credit at once. That happens only
//! when nobody in the queue has any, and by just enough for the first in line.
//!
//! The queue is therefore a calendar. Its levels form a ring that turns with `now`:
//!
//! ```text
//!   filed earlier  |  half a credit or more  |  less  |  none  |  in debt … horizon
//!                                                      now
//! ```

use std::f64::consts::GOLDEN_RATIO;

use crate::QuantizedQueue;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;
use crate::time::Nanos;

/// One period's credit. The clock wraps, so only differences mean anything.
const FULL: i64 = 1 << 24;
/// More debt than this is forgiven, which tells a debtor from an owner that slept through a wrap.
const MAX_DEBT: i64 = FULL << 20;

/// How far one owner has spent. Accounts only rank, and guard no memory, so all is `Relaxed`.
pub(crate) struct Account(AtomicU64);

/// Keeps owners that spend alike from coming due all at once.
///
/// A turn can cost a small owner many periods' credit. If a crowd of them kept in step, the clock
/// would leap from one rush to the next, and a large owner that can use only some of the workers
/// would lose the credit in between. So each puts off its own part of such a bill until the next.
pub(crate) struct Stagger {
    part: f64,
    put_off: AtomicU64,
}

impl Stagger {
    /// For the `nth` owner. Multiples of the golden ratio spread evenly, however many there are.
    pub(crate) fn new(nth: usize) -> Self {
        Self { part: (nth as f64 * GOLDEN_RATIO).fract(), put_off: AtomicU64::new(0) }
    }

    /// What to charge now for `cost`. One full `credit` of it is never put off.
    pub(crate) fn bill(&self, cost: Nanos, credit: f64) -> Nanos {
        let put_off = (self.part * cost.saturating_sub(credit as Nanos) as f64) as Nanos;
        (cost - put_off).saturating_add(self.put_off.swap(put_off, Relaxed))
    }
}

/// Something that a [`CreditQueue`] can rank.
pub(crate) trait Accounted {
    fn account(&self) -> &Account;
}

/// Runnable owners, in order of the fraction of their credit that is left.
pub(crate) struct CreditQueue<T> {
    calendar: QuantizedQueue<T>,
    now: AtomicU64,
    levels: i64,
    level_width: i64,
}

impl<T: Accounted> CreditQueue<T> {
    /// A ring of `levels`, of which `levels_per_credit` span one credit. Both are powers of two.
    pub(crate) fn new(levels: usize, levels_per_credit: usize) -> Self {
        Self {
            calendar: QuantizedQueue::new(levels),
            now: AtomicU64::new(0),
            levels: levels as i64,
            level_width: FULL / levels_per_credit as i64,
        }
    }

    /// An account with its full credit.
    pub(crate) fn open_account(&self) -> Account {
        Account(AtomicU64::new(self.full_credit()))
    }

    pub(crate) fn refill(&self, account: &Account) {
        account.0.store(self.full_credit(), Relaxed);
    }

    /// Restates a debt for an owner whose full credit is now `growth` times what it was.
    pub(crate) fn restate(&self, account: &Account, growth: f64) {
        let _ = account.0.fetch_update(Relaxed, Relaxed, |spent| {
            let now = self.now.load(Relaxed);
            let restated = (debt(spent, now) as f64 / growth) as i64;
            (restated > 0).then(|| now.wrapping_add_signed(restated.min(MAX_DEBT / 2)))
        });
    }

    /// Takes away whatever credit is left in an account that one thread owns.
    pub(crate) fn forfeit(&self, account: &Account) {
        let now = self.now.load(Relaxed);
        if debt(account.0.load(Relaxed), now) < 0 {
            account.0.store(now, Relaxed);
        }
    }

    /// Takes `cost` from an account whose full credit is `credit`. Overshoot is carried as debt.
    pub(crate) fn charge(&self, account: &Account, cost: Nanos, credit: f64) {
        let ticks = (cost as f64 / credit * FULL as f64) as i64;
        let _ = account.0.fetch_update(Relaxed, Relaxed, |spent| {
            let now = self.now.load(Relaxed);
            // Half the limit, so that a reader with an older `now` still sees a debtor.
            let debt = debt(spent, now).saturating_add(ticks).min(MAX_DEBT / 2);
            Some(now.wrapping_add_signed(debt))
        });
    }

    /// Gives everybody one period's credit.
    pub(crate) fn restore(&self) {
        self.now.fetch_add(FULL as u64, Relaxed);
    }

    /// Gives everybody the least credit that changes a rank.
    pub(crate) fn restore_one_level(&self) {
        self.now.fetch_add(self.level_width as u64, Relaxed);
    }

    /// Whether `account` has so much credit left that nobody can rank ahead of it.
    pub(crate) fn ranks_best(&self, account: &Account) -> bool {
        self.rank(account, self.now.load(Relaxed)) == self.best_rank()
    }

    pub(crate) fn put(&self, owner: T) {
        // If this thread stalls here while the ring turns half way, the owner lands among the
        // debtors and waits up to half a turn more. That is rare, and no worse than the stall.
        let now = self.now.load(Relaxed);
        let rank = self.rank(owner.account(), now).min(self.horizon());
        self.calendar.put(self.level(now, rank), owner);
    }

    /// Takes the owner with the most credit left, restoring credit if nobody has any.
    pub(crate) fn get(&self) -> Option<T> {
        let oldest = self.horizon() + 1 - self.levels;
        loop {
            let now = self.now.load(Relaxed);
            let first = self.level(now, oldest);
            let (level, owner) = self.calendar.get_from(first)?;
            let filed = oldest + ((level as i64 - first as i64) & (self.levels - 1));
            let due = self.rank(owner.account(), now);

            let shortfall = filed.min(due) * self.level_width;
            if shortfall > 0 {
                // Failure means that another worker has just restored credit.
                let restored = now.wrapping_add_signed(shortfall);
                let _ = self.now.compare_exchange(now, restored, Relaxed, Relaxed);
            }
            if due <= filed.max(self.best_rank()) {
                return Some(owner);
            }
            // It was charged after it was filed, or its debt reaches past the horizon.
            self.put(owner);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calendar.is_empty()
    }

    /// Empties the queue without ranking anything.
    pub(crate) fn drain(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| Some(self.calendar.get()?.1))
    }

    fn full_credit(&self) -> u64 {
        self.now.load(Relaxed).wrapping_sub(FULL as u64)
    }

    /// An account's distance from `now` in levels: negative with credit, positive in debt.
    fn rank(&self, account: &Account, now: u64) -> i64 {
        let debt = debt(account.0.load(Relaxed), now);
        (debt >> self.level_width.ilog2()).max(self.best_rank())
    }

    /// Owners with half their credit or more rank alike, so that a light one does not lose its
    /// place over the little that it has just used.
    fn best_rank(&self) -> i64 {
        -(FULL >> self.level_width.ilog2()) / 2
    }

    /// The furthest rank that can be filed. The rest of the ring lies behind `now`, so that even
    /// the longest restore cannot leave behind an owner that was filed during it.
    fn horizon(&self) -> i64 {
        (self.levels - 1 + self.best_rank()) / 2
    }

    fn level(&self, now: u64, rank: i64) -> usize {
        let level = (now >> self.level_width.ilog2()).wrapping_add_signed(rank);
        level as usize & (self.levels as usize - 1)
    }
}

/// Negative for credit, which does not pile up beyond one period's.
fn debt(spent: u64, now: u64) -> i64 {
    let debt = spent.wrapping_sub(now) as i64;
    if (-FULL..=MAX_DEBT).contains(&debt) { debt } else { -FULL }
}

#[cfg(all(test, not(crossbeam_loom)))]
mod tests {
    use super::*;

    struct Owner {
        name: usize,
        account: Account,
    }

    impl Accounted for Owner {
        fn account(&self) -> &Account {
            &self.account
        }
    }

    fn queue_at(now: u64) -> CreditQueue<Owner> {
        CreditQueue { now: AtomicU64::new(now), ..CreditQueue::new(64, 8) }
    }

    /// Who is served, of three that always have work. The last one's debt passes the horizon.
    fn order_of_service(queue: &CreditQueue<Owner>) -> Vec<usize> {
        (0..3).for_each(|name| queue.put(Owner { name, account: queue.open_account() }));
        let serve = |_| {
            let owner = queue.get().unwrap();
            let name = owner.name;
            queue.charge(&owner.account, 100, [700.0, 290.0, 10.0][name]);
            queue.put(owner);
            name
        };
        (0..5_000).map(serve).collect()
    }

    #[test]
    fn the_clock_wraps_without_changing_the_order() {
        let expected = order_of_service(&queue_at(0));
        for boundary in [0, 1 << 63] {
            let queue = queue_at(u64::wrapping_sub(boundary, 100 * FULL as u64));
            assert_eq!(order_of_service(&queue), expected);
            assert!(queue.now.load(Relaxed).wrapping_sub(boundary) as i64 > 0);
        }
    }

    #[test]
    fn an_owner_that_slept_through_most_of_a_wrap_has_its_full_credit() {
        for slept in [1 << 62, 1 << 63, 3 << 62, u64::MAX - 2 * MAX_DEBT as u64] {
            assert_eq!(debt(0, slept), -FULL);
        }
    }
}
