//! What a client may send before it has logged in: a `CONNECT`, and nothing else.

use std::sync::Arc;

use super::session::Stop;
use crate::connection::Connection;
use crate::job::{Context, cost};
use crate::protocol::{self, Op, Parsed, Violation};

/// Lets `input` be applied, if no login is needed or it begins with a good one. While that is being
/// checked nothing more is read, so a stranger holds the memory of one small read at most.
#[cold]
pub(super) fn knock(input: &[u8], client: &Arc<Connection>, cx: &mut Context) -> Result<(), Stop> {
    let Some(pass) = &client.pass else { return Ok(()) };
    // No other verb begins so. Asking now leaves a stranger no frame to announce.
    if input.first().is_some_and(|byte| !byte.eq_ignore_ascii_case(&b'C')) {
        return Err(Stop::Violation(Violation::NotLoggedIn));
    }
    match protocol::parse(input, &client.clearance.raise_to(cx.limits()))
        .map_err(Stop::Violation)?
    {
        Parsed::Frame { op: Op::Connect(json), .. } => {
            // Until it has published, a connection is read in unreserved time.
            cx.spend(cost::SYSTEM_CALL + json.len());
            let is_in = pass.present(json, client, cx).map_err(Stop::Violation)?;
            if is_in { Ok(()) } else { Err(Stop::Barrier) }
        }
        _ => Err(Stop::NeedMore(None)),
    }
}
