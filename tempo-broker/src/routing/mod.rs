//! Who gets a message, and in which topic it travels.

mod audience;
mod hash_trie;
mod replies;
mod sorted_list;
mod subscription;
mod table;

pub(crate) use audience::{Audience, Group};
pub(crate) use replies::{Replies, could_match_inbox, is_inbox};
pub(crate) use subscription::Subscription;
pub(crate) use table::{Matches, Table};
