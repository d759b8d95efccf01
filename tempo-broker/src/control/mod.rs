//! Admission control in a running broker: which topics it has, and what it says about them.
//!
//! The [`Roster`](roster::Roster) decides and does no I/O. The [`Steward`] makes its decisions
//! last and take effect. It sits behind one lock, so no two requests can be given the same room.
//! One thread brings it the clients' requests and the passing of time.

mod answers;
mod calibration;
mod events;
mod fitter;
mod plan;
mod ports;
mod quota;
mod reload;
mod requests;
mod restart;
mod roster;
mod saved;
mod steward;
mod taper;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

pub use self::answers::{Origin, Page, Removal, TopicStatus, Verdict};
pub use self::calibration::{CalibrationSource, this_machine};
pub use self::events::Events;
pub(crate) use self::plan::Opening;
pub use self::plan::Plan;
pub(crate) use self::reload::Fixed;
pub use self::reload::ReloadError;
pub(crate) use self::restart::Restarts;
pub use self::restart::{RestartAnswer, RestartRequest, RestartRequests};
pub(crate) use self::saved::SavedTopic;
pub use self::saved::SavedTopicsError;
use self::steward::Steward;
use crate::hub::Hub;
use crate::system::{RESTART, Request};

/// The time between two looks at the counters and at the calibration file.
const TICK: Duration = Duration::from_secs(1);

/// After each request. A worker that wakes on the same core would otherwise wait milliseconds for
/// the end of a time slice. It is about as short as a sleep gets.
const REST: Duration = Duration::from_micros(50);

/// The thread is outside the scheduler, so a flood of requests would take its time from every
/// topic. At this niceness it gets a tenth of a core that a worker wants, and still answers.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;

pub(crate) struct Control {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    hub: Arc<Hub>,
    steward: Mutex<Steward>,
    is_stopping: AtomicBool,
}

/// Lets another thread read what the topics were promised.
pub(crate) struct Observer(Arc<Shared>);

/// Lowers the priority of the calling thread.
pub(crate) fn give_way_to_workers() {
    // Elsewhere, niceness belongs to the whole process.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(NICENESS);
}

impl Observer {
    /// The topics, and the percentage of the workers' time that can still be reserved.
    pub fn promises(&self) -> (Vec<TopicStatus>, f64) {
        let steward = self.0.steward.lock();
        (steward.topics(), steward.roster().controller().allocation().free_share)
    }
}

impl Control {
    /// Takes charge of a `hub` that has the reservations of `opening`.
    pub fn new(hub: Arc<Hub>, opening: Opening) -> Self {
        let steward = Mutex::new(Steward::new(Arc::clone(&hub), opening));
        let shared = Shared { hub, steward, is_stopping: AtomicBool::new(false) };
        Self { shared: Arc::new(shared), thread: None }
    }

    /// Reports what is wrong from the outset, and starts the thread. The workers must be running.
    pub fn start(&mut self) -> io::Result<()> {
        self.steward().begin();
        let shared = Arc::clone(&self.shared);
        let thread = thread::Builder::new().name("tempo-control".to_owned());
        self.thread = Some(thread.spawn(move || shared.run())?);
        Ok(())
    }

    pub fn steward(&self) -> MutexGuard<'_, Steward> {
        self.shared.steward.lock()
    }

    /// The topics that were added at run time.
    pub fn added_topics(&self) -> Vec<SavedTopic> {
        self.steward().roster().to_save()
    }

    pub fn observer(&self) -> Observer {
        Observer(Arc::clone(&self.shared))
    }

    /// Finishes the request in hand, and leaves the saved topics to the next broker.
    pub fn stop(&mut self) -> thread::Result<()> {
        self.shared.is_stopping.store(true, SeqCst);
        self.shared.hub.mailbox.interrupt();
        let outcome = self.thread.take().map_or(Ok(()), JoinHandle::join);
        self.steward().close();
        outcome
    }
}

impl Shared {
    fn run(&self) {
        give_way_to_workers();
        let mut next_tick = Instant::now() + TICK;
        while !self.is_stopping.load(SeqCst) {
            let wait = next_tick.saturating_duration_since(Instant::now());
            if wait.is_zero() {
                self.steward.lock().tick();
                next_tick = Instant::now() + TICK;
            } else if let Some(request) = self.hub.mailbox.take(wait) {
                self.serve(request);
                thread::sleep(REST);
            }
        }
    }

    fn serve(&self, request: Request) {
        if request.subject == RESTART {
            return self.hub.restarts.pass_on(request, &self.hub);
        }
        let max_payload = self.hub.limits().max_payload;
        let answer = requests::answer(&mut self.steward.lock(), &request, max_payload);
        if let Some(reply) = &request.reply {
            self.hub.publish(reply, &answer, request.only_for);
        }
    }
}
