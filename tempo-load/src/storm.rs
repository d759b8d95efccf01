//! Subscriptions and connections that come and go. Each storm has a blocking thread.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::client::{Client, LOGINS_AT_ONCE};
use crate::decode::Event;
use crate::run::Shared;
use crate::{Error, Server, Storm};

const PAIRS_AT_ONCE: u64 = 4096;
/// Enough to keep a server hashing, and few enough that one core is done before logins time out.
const WRONG_PASSWORDS_AT_ONCE: u64 = 8;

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
            server.log_in(ids.map(subscribe))?.into_iter().try_for_each(Client::reset)
        }),
        Storm::Visits(rate) => repeat(rate, LOGINS_AT_ONCE as u64, shared, done, |ids| {
            let script = |id| format!("{}PUB _INBOX.storm.{id} 8\r\nvisiting\r\n", subscribe(id));
            server.knock(ids.map(script))?.into_iter().try_for_each(|mut client| {
                client.read_until(|event| Ok(matches!(event, Event::Messages(_))))?;
                client.reset()
            })
        }),
        Storm::WrongPasswords(user, rate) => {
            let mut server = server.clone();
            server.login = Some(format!("{user}:wrong"));
            repeat(rate, WRONG_PASSWORDS_AT_ONCE, shared, done, |ids| {
                server.knock(ids.map(|_| ""))?.into_iter().try_for_each(await_refusal)
            })
        }
    }
}

fn await_refusal(mut client: Client) -> Result<(), Error> {
    match client.await_pong() {
        Err(Error::Refused(_) | Error::Gone) => Ok(()),
        Ok(()) => Err(Error::Unexpected("a welcome, after a wrong password".to_owned())),
        other => other,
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
