//! Who a client is, and what it may do.
//!
//! [`Users`] judges credentials, and [`Logins`] keeps the slow part of that off the workers. Where
//! logins are needed each connection has a [`Pass`], which holds its [`User`] once it has one.

mod grants;
mod logins;
mod pass;
mod patterns;
mod permissions;
mod users;
mod verifier;

pub(crate) use logins::Logins;
pub(crate) use pass::{Leave, Pass};
pub(crate) use users::{User, Users};
