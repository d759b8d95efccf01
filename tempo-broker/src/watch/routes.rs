//! Which path gets which page.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router, middleware};

use super::query::Parameters;
use super::{View, connz, gate, health, metrics, overview, subsz, varz};

/// The dashboard's own three files and its data, and nothing inline. No text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";

const NOT_FOUND: &str = "There are /, /healthz, /varz, /connz, /subsz and /metrics.\n";

pub(super) fn router(view: Arc<View>) -> Router {
    let subscriptions = page(|view, query| subsz::page(view, query).map(Json));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("dashboard/index.html")))
        .route("/dashboard.css", file("text/css", include_str!("dashboard/dashboard.css")))
        .route("/dashboard.js", file("text/javascript", include_str!("dashboard/dashboard.js")))
        .route("/overview", get(async |view: State<Arc<View>>| Json(overview::page(&view).await)))
        .route("/varz", page(|view, _| Json(varz::page(view))))
        .route("/connz", page(|view, query| connz::page(view, query).map(Json)))
        .route("/subsz", subscriptions.clone())
        .route("/subscriptionsz", subscriptions)
        .route("/metrics", page(|view, _| metrics::page(view)))
        .fallback((StatusCode::NOT_FOUND, NOT_FOUND))
        // It guards all that is above.
        .layer(middleware::from_fn_with_state(Arc::clone(&view), gate::guard))
        .route("/healthz", page(health::page))
        .layer(middleware::map_response(harden))
        .with_state(view)
}

fn page<R: IntoResponse + 'static>(make: fn(&View, &Parameters) -> R) -> MethodRouter<Arc<View>> {
    get(move |view: State<Arc<View>>, query: Query<Parameters>| async move {
        make(&view, &query).into_response()
    })
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<Arc<View>> {
    get(([(CONTENT_TYPE, kind)], text))
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}
