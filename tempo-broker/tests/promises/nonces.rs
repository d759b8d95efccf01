//! An NKey logs in only by signing what this connection was given to sign.

use std::io::{BufRead, BufReader, Write};

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use tempo_broker::Config;

use crate::fixture::{Fixture, config};

#[test]
fn a_client_that_came_before_the_first_nkey_cannot_sign_nothing() {
    let with_user = |login: &str| Config {
        users: Config::from_toml(&format!("[[user]]\nname = 'a'\n{login}")).unwrap().users,
        ..config(&[])
    };
    let key = KeyPair::new_from_raw(nkeys::KeyPairType::User, [7; 32]).unwrap();
    let (nkey, sig) = (key.public_key(), BASE64URL_NOPAD.encode(&key.sign(b"").unwrap()));
    let fixture = Fixture::start(with_user("password = 'secret'"));
    let socket = fixture.dial();
    let mut lines = BufReader::new(&socket).lines().map(Result::unwrap);
    assert!(!lines.next().unwrap().contains("nonce"));

    fixture.reload(&with_user(&format!("nkey = '{nkey}'")));
    let connect = format!("CONNECT {{\"nkey\":\"{nkey}\",\"sig\":\"{sig}\"}}\r\n");
    (&socket).write_all(connect.as_bytes()).unwrap();
    assert_eq!(lines.next().unwrap(), "-ERR 'Authorization Violation'");
}
