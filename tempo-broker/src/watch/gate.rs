//! Who may read the monitoring port.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Extension, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use data_encoding::BASE64;

use super::View;
use crate::protocol::Credentials;

const CHALLENGE: &str = r#"Basic realm="Tempo", charset="UTF-8""#;
const NO_LOGIN: &str = "Log in as a client would: Basic with a password, or Bearer with a token.\n";
const NO_RIGHT: &str = "Only a user with admin = true or monitor = true may read this.\n";
const FOREIGN_HOST: &str =
    "Without logins, this port answers only to localhost or an IP address.\n";

pub(super) async fn guard(
    State(view): State<Arc<View>>,
    Extension(peer): Extension<IpAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (logins, headers) = (&view.hub.logins, request.headers());
    if logins.are_needed() {
        let Some(offered) = headers.get(AUTHORIZATION).and_then(credentials) else {
            return challenge();
        };
        let Some(user) = logins.check(offered, peer, &view.hub).await else {
            tracing::warn!(%peer, "Refused a login on the monitoring port");
            return challenge();
        };
        if !user.may_monitor() {
            return (StatusCode::FORBIDDEN, NO_RIGHT).into_response();
        }
    } else if view.address.ip().to_canonical().is_loopback()
        && !headers.get(HOST).is_none_or(is_fixed)
    {
        return (StatusCode::FORBIDDEN, FOREIGN_HOST).into_response();
    }
    next.run(request).await
}

fn challenge() -> Response {
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, CHALLENGE)], NO_LOGIN).into_response()
}

fn credentials(header: &HeaderValue) -> Option<Credentials> {
    let token = |text: &str| Credentials { auth_token: Some(text.into()), ..Default::default() };
    let (scheme, value) = str::from_utf8(header.as_bytes()).ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(token(value.trim_start()));
    }
    let pair = BASE64.decode(value.trim_start().as_bytes()).ok();
    let pair = String::from_utf8(pair.filter(|_| scheme.eq_ignore_ascii_case("basic"))?).ok()?;
    Some(match pair.split_once(':')? {
        // A browser can ask only for these two, so a token may be typed into either.
        ("", text) | (text, "") => token(text),
        (user, pass) => {
            Credentials { user: Some(user.into()), pass: Some(pass.into()), ..Default::default() }
        }
    })
}

/// Whether nobody else can decide what `host` stands for. The owner of any other name could point
/// it here, and a page of theirs would then be allowed to read this port.
fn is_fixed(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}
