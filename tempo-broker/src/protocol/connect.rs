//! What a client declares in `CONNECT`.

use serde_json::{Map, Value};

use super::parser::json_object;
use super::violation::Violation;

/// Fields that are no options, but whose type nats-server checks all the same.
const UNUSED_TEXT_FIELDS: [&str; 6] = ["user", "pass", "auth_token", "nkey", "sig", "jwt"];

/// How a client wants to be treated. The default holds until its first `CONNECT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Acknowledge each operation with `+OK`.
    pub verbose: bool,
    /// Complain about publishing to a subject that is not a valid literal.
    pub pedantic: bool,
    /// Deliver the client's own messages to its subscriptions.
    pub echo: bool,
    /// The client sends and understands headers.
    pub headers: bool,
    /// Answer a request that reached nobody with status 503.
    pub no_responders: bool,
    /// 1 if the client accepts further `INFO`s after the first, otherwise 0.
    pub protocol: u8,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            verbose: true,
            pedantic: true,
            echo: true,
            headers: false,
            no_responders: false,
            protocol: 0,
        }
    }
}

/// An accepted `CONNECT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect {
    /// The options from now on.
    pub options: Options,
    /// What the client calls itself. It can hold any character, so escape it before showing it.
    pub name: Option<String>,
    /// The language of its library, as untrusted as the name.
    pub lang: Option<String>,
    /// The version of that library.
    pub version: Option<String>,
}

impl Connect {
    /// Reads the argument of `CONNECT`. Options that it leaves out keep their `current` values.
    ///
    /// # Errors
    ///
    /// The argument is no JSON object, a known field has the wrong type, or the options cannot be
    /// honoured. Unknown fields are ignored.
    pub fn parse(json: &[u8], current: Options) -> Result<Self, Violation> {
        let fields = Fields(json_object(json).ok_or(Violation::MalformedConnect)?);
        let flag = |field| fields.get(field, Value::as_bool);
        let text = |field| fields.text(field);

        let mut options = Options {
            verbose: flag("verbose")?.unwrap_or(current.verbose),
            pedantic: flag("pedantic")?.unwrap_or(current.pedantic),
            echo: flag("echo")?.unwrap_or(current.echo),
            headers: flag("headers")?.unwrap_or(current.headers),
            no_responders: flag("no_responders")?.unwrap_or(current.no_responders),
            protocol: current.protocol,
        };
        let protocol = fields.get("protocol", Value::as_i64)?;
        let name = text("name")?.map(str::to_owned);
        let (lang, version) =
            (text("lang")?.map(str::to_owned), text("version")?.map(str::to_owned));
        let wants_account = text("account")?.is_some() | flag("new_account")?.unwrap_or(false);
        flag("tls_required")?;
        for field in UNUSED_TEXT_FIELDS {
            text(field)?;
        }

        // In nats-server's order, which decides the reply when several things are wrong.
        if wants_account {
            return Err(Violation::AccountRequested);
        }
        match protocol {
            Some(known @ (0 | 1)) => options.protocol = known as u8,
            Some(unknown) => return Err(Violation::UnknownProtocolVersion(unknown)),
            None => {}
        }
        if options.no_responders && !options.headers {
            return Err(Violation::NoRespondersWithoutHeaders);
        }
        Ok(Self { options, name, lang, version })
    }
}

/// What a client offers to log in with, under the names that `CONNECT` uses. It has no `Debug`, so
/// that it cannot be logged.
#[derive(Clone, Default)]
pub struct Credentials {
    /// A user's name.
    pub user: Option<String>,
    /// That user's password.
    pub pass: Option<String>,
    /// A token.
    pub auth_token: Option<String>,
    /// A public NKey.
    pub nkey: Option<String>,
    /// That key's signature of the nonce, in Base64.
    pub sig: Option<String>,
}

impl Credentials {
    /// Reads them from the argument of `CONNECT`.
    ///
    /// # Errors
    ///
    /// The argument is no JSON object, or one of these fields is not text.
    pub fn parse(json: &[u8]) -> Result<Self, Violation> {
        let fields = Fields(json_object(json).ok_or(Violation::MalformedConnect)?);
        let text = |field| Ok(fields.text(field)?.map(str::to_owned));
        Ok(Self {
            user: text("user")?,
            pass: text("pass")?,
            auth_token: text("auth_token")?,
            nkey: text("nkey")?,
            sig: text("sig")?,
        })
    }
}

/// A JSON object read by Go's rules: names ignore letter case, and `null` is the same as absent.
struct Fields(Map<String, Value>);

impl Fields {
    fn text(&self, field: &'static str) -> Result<Option<&str>, Violation> {
        Ok(self.get(field, Value::as_str)?.filter(|text| !text.is_empty()))
    }

    fn get<'a, T>(
        &'a self,
        field: &'static str,
        read: fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Violation> {
        self.0
            .iter()
            .find(|(name, value)| name.eq_ignore_ascii_case(field) && !value.is_null())
            .map(|(_, value)| read(value).ok_or(Violation::MistypedOption { field }))
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(json: &str) -> Result<Connect, Violation> {
        Connect::parse(json.as_bytes(), Options::default())
    }

    #[test]
    fn reads_every_option() {
        let connect = first(
            r#"{"verbose":false,"pedantic":false,"echo":false,"headers":true,
                "no_responders":true,"protocol":1,"name":"billing","lang":"go"}"#,
        );
        let options = Options {
            verbose: false,
            pedantic: false,
            echo: false,
            headers: true,
            no_responders: true,
            protocol: 1,
        };
        let (name, lang) = (Some("billing".into()), Some("go".into()));
        assert_eq!(connect, Ok(Connect { options, name, lang, version: None }));
    }

    #[test]
    fn absent_null_and_unknown_fields_change_nothing() {
        let current = Options { verbose: false, headers: true, protocol: 1, ..Options::default() };
        for json in ["{}", "null", r#"{"verbose":null,"name":""}"#, r#"{"new":[1,{}]} "#] {
            let connect = Connect::parse(json.as_bytes(), current);
            assert_eq!(connect.map(|it| (it.options, it.name)), Ok((current, None)), "{json}");
        }
    }

    #[test]
    fn forgives_what_go_forgives() {
        assert!(!first(r#"{"VerBose":false}"#).unwrap().options.verbose);
        assert!(!first(r#"{"echo":true,"echo":false}"#).unwrap().options.echo);
        let latin1 = Connect::parse(b"{\"name\":\"caf\xe9\"}", Options::default());
        assert_eq!(latin1.unwrap().name.unwrap(), "caf\u{fffd}");
    }

    #[test]
    fn names_the_reason_for_a_refusal() {
        let mistyped = |field| Violation::MistypedOption { field };
        for (json, violation) in [
            ("", Violation::MalformedConnect),
            ("[]", Violation::MalformedConnect),
            ("{} x", Violation::MalformedConnect),
            (r#"{"verbose":1}"#, mistyped("verbose")),
            (r#"{"protocol":1.0}"#, mistyped("protocol")),
            (r#"{"lang":7,"protocol":2}"#, mistyped("lang")),
            (r#"{"account":"a","protocol":2}"#, Violation::AccountRequested),
            (r#"{"protocol":-1,"no_responders":true}"#, Violation::UnknownProtocolVersion(-1)),
            (r#"{"no_responders":true}"#, Violation::NoRespondersWithoutHeaders),
        ] {
            assert_eq!(first(json), Err(violation), "{json}");
        }
    }
}
