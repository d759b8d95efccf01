//! Subscriptions and connections that come and go. Each storm has a blocking thread.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::client::LOGINS_AT_ONCE;
use crate::run::Shared;
use crate::{Error, Server, Storm};

const PAIRS_AT_ONCE: u64 = 4096;

/// Keeps `storm` up until publishing ends, counting in `done` what the server has confirmed.
pub fn blow(storm: Storm, server: &Server, shared: &Shared, done: &AtomicU64) -> Result<(), Error> {
    let subscribe = |id: u64| format!("SUB _INBOX.storm.{id} {id}\r\n");
    match storm {
        Storm::Subscriptions(rate) => {
            let mut client = server.log_in([""].into_iter())?.remove(0);
            repeat(rate, PAIRS_AT_ONCE, shared, done, |ids| {
                // All come before any goes, so that the server cannot cancel them pair by pair.
                let unsubscribes = ids.clone().map(|id| format!("UNSUB {id}\r\n"));
                client
                    .send(ids.map(subscribe).chain(unsubscribes).collect::<String>().as_bytes())?;
                client.await_pong()
            })
        }
        Storm::Connections(rate) => repeat(rate, LOGINS_AT_ONCE as u64, shared, done, |ids| {
            for client in server.log_in(ids.map(subscribe))? {
                // A reset leaves no port in TIME_WAIT, so ports do not run out.
                rustix::net::sockopt::set_socket_linger(&client.socket, Some(Duration::ZERO))
                    .map_err(std::io::Error::from)?;
            }
            Ok(())
        }),
    }
}

/// Calls `step` with the numbers of the operations that are due, at most `most` at a time.
fn repeat(
    rate: f64,
    most: u64,
    shared: &Shared,
    done: &AtomicU64,
    mut step: impl FnMut(std::ops::Range<u64>) -> Result<(), Error>,
) -> Result<(), Error> {
    while shared.now() < shared.end && !shared.stop.load(Relaxed) {
        let first = done.load(Relaxed);
        let due = ((shared.now() as f64 / 1e9 * rate) as u64).min(first + most);
        if due > first {
            step(first..due)?;
            done.store(due, Relaxed);
        }
        if due < first + most {
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(())
}
