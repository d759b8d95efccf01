//! Query parameters, read as nats-server reads them: an empty one is absent, an unknown one ignored.

use std::collections::HashMap;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::subject;

/// nats-server's.
const DEFAULT_LIMIT: usize = 1024;

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Parameters(HashMap<String, String>);

/// What is wrong with a parameter.
pub(super) struct BadQuery(pub String);

/// The part of a list that was asked for.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Paging {
    pub offset: usize,
    pub limit: usize,
}

impl Parameters {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// Reads the value of `key`, if there is one, and says what was `expected` if that fails.
    pub fn read<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>, BadQuery> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let flaw = || BadQuery(format!("{key} is {text:?}; expected {expected}"));
        read(text).map(Some).ok_or_else(flaw)
    }

    pub fn flag(&self, key: &str) -> Result<bool, BadQuery> {
        let flag = self.read(key, "true or false", |text| match &*text.to_ascii_lowercase() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        });
        Ok(flag?.unwrap_or(false))
    }

    /// A negative number counts as zero.
    pub fn number(&self, key: &str) -> Result<Option<usize>, BadQuery> {
        let read = |text: &str| Some(text.parse::<i64>().ok()?.try_into().unwrap_or(0));
        Ok(self.read(key, "a whole number", read)?.filter(|&number| number > 0))
    }

    pub fn subject(&self, key: &str) -> Result<Option<&[u8]>, BadQuery> {
        self.read(key, "a subject without wildcards", |text| {
            Some(text.as_bytes()).filter(|text| subject::is_valid_literal(text))
        })
    }

    pub fn paging(&self) -> Result<Paging, BadQuery> {
        let (offset, limit) = (self.number("offset")?, self.number("limit")?);
        Ok(Paging { offset: offset.unwrap_or(0), limit: limit.unwrap_or(DEFAULT_LIMIT) })
    }
}

impl Paging {
    pub fn includes(&self, index: usize) -> bool {
        index.checked_sub(self.offset).is_some_and(|index| index < self.limit)
    }
}

impl IntoResponse for BadQuery {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, self.0 + "\n").into_response()
    }
}
