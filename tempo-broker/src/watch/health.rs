//! `/healthz`: whether the broker is alive, and whether it is ready for new clients.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::View;
use super::query::{BadQuery, Parameters};
use crate::hub::Hub;

pub(super) fn page(view: &View, query: &Parameters) -> Result<(StatusCode, Json<Value>), BadQuery> {
    // The second is how liveness probes that were written for nats-server ask.
    let only_alive = query.flag("live")? | query.flag("js-enabled-only")?;
    let status = StatusCode::SERVICE_UNAVAILABLE;
    Ok(match why_not_ready(&view.hub).filter(|_| !only_alive) {
        None => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Some(why) => {
            let body =
                json!({ "status": "unavailable", "status_code": status.as_u16(), "error": why });
            (status, Json(body))
        }
    })
}

pub(super) fn why_not_ready(hub: &Hub) -> Option<&'static str> {
    let lame_duck = hub.shutdown.is_lame_duck().then_some("lame duck mode");
    hub.shutdown.has_begun().then_some("shutting down").or(lame_duck)
}
