//! The broker's promises, tested over real sockets.
//!
//! Every test ends with an audit: each accepted message was delivered or counted, the counts are
//! what the clients saw, and no memory is still held.

mod barriers;
mod caps;
mod carrier;
mod client;
mod fixture;
mod handover;
mod limits;
mod live_changes;
mod memory;
mod nonces;
mod order;
mod pki;
mod reload;
mod replies;
mod shares;
mod shutdown;
mod system;
mod tls;
mod too_slow;
mod traffic;
mod transports;
mod websocket;
mod when_slow;
