//! Who a client is, and what it may do.
//!
//! [`Users`] judges credentials, and the [`Checker`] does the slow part of that in short turns. Where
//! logins are needed each connection has a [`Pass`], which holds its [`User`] once it has one. A
//! reload replaces a user's [`Rights`] in place, and begins a new [`Edition`].

mod bcrypt;
mod checker;
mod edition;
mod grants;
mod logins;
mod pass;
mod patterns;
mod rights;
mod screen;
mod shortlist;
mod user;
mod users;
mod verifier;

pub(crate) use checker::Checker;
pub(crate) use edition::Edition;
pub(crate) use logins::Logins;
pub(crate) use pass::{Leave, Pass, Review};
pub(crate) use rights::Rights;
pub(crate) use screen::Screen;
pub(crate) use shortlist::Shortlist;
pub(crate) use user::User;
pub(crate) use users::{Login, Users};
