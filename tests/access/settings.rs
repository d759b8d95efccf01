//! Where secrets come from, and settings that are refused.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tempo_broker::Config;

use super::support::{Process, TEMPO};
use super::*;

/// What `tempo serve -t` has against a file and some options.
fn objection(config: &str, options: &[&str]) -> Option<String> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("tempo.toml"), config).unwrap();
    let mut command = Command::new(TEMPO);
    command.args(["serve", "-t", "-c", "tempo.toml", "--state-dir", "."]).args(options);
    let output = command.current_dir(&folder).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn listening_beyond_loopback_takes_a_login_or_a_decision() {
    let open = "host = '0.0.0.0'\n";
    assert!(objection(open, &[]).unwrap().contains("--allow-anonymous"));
    assert_eq!(objection(open, &["--allow-anonymous"]), None);
    assert_eq!(objection(open, &["--auth", TOKEN]), None);
    assert_eq!(objection("allow_anonymous = true", &["-a", "::"]), None);
    assert!(
        objection(open, &["--allow-anonymous", "--auth", TOKEN]).unwrap().contains("users too")
    );
    assert!(objection(open, &["--auth", ""]).unwrap().contains("empty"));
}

#[test]
fn a_mistake_is_named_and_no_secret_is() {
    let seed = KeyPair::new_user().seed().unwrap();
    for (keys, words) in [
        ("password = s3cret", "line 3"),
        ("password = 's3cret", "line 3"),
        ("password = 7357", "line 3: expected a string"),
        ("password = 735773577357735773577357", "line 3: expected a string"),
        ("password = ['s3cret']", "line 3: expected a string"),
        ("password = { text = 's3cret' }", "line 3: expected a string"),
        ("pass = 's3cret'", "unknown field `pass`"),
        ("password = '$2a$11$s3cret'", "bcrypt"),
        ("password = { env = 'TEMPO_TEST_UNSET' }", "TEMPO_TEST_UNSET"),
        ("password = { file = 'absent' }", "cannot read the file"),
        ("password = 's3cret'\ntoken = 's3cret'", "exactly one"),
        ("", "exactly one"),
        (&format!("nkey = '{seed}'"), "line 3: user \"u\": nkey must be"),
        ("token = 's3cret'\n[[user]]\nname = 'v'\ntoken = 's3cret'", "has that token"),
        ("token = 's3cret'\n[[user]]\nname = 'u'\ntoken = 'x'", "line 5"),
        ("token = 's3cret'\npublish.deny = ['a..b']", "empty token"),
        ("token = 's3cret'\npublish.deny = ['a q']", "white space"),
        ("token = 's3cret'\nallow_responses.max = 0", "1 or more"),
        ("token = 's3cret'\nallow_responses.most = 1", "unknown field `most`"),
    ] {
        let error = objection(&format!("[[user]]\nname = 'u'\n{keys}"), &[]).unwrap();
        assert!(error.contains(words) && error.lines().count() == 1, "{keys}: {error}");
        assert!(["s3cret", "7357", &seed].iter().all(|secret| !error.contains(secret)), "{error}");
    }
    let config = Config::from_toml("[[user]]\nname = 'u'\npassword = 's3cret'").unwrap();
    assert!(!format!("{config:?}").contains("s3cret"));
}

#[test]
fn secrets_come_from_the_environment_and_from_files_beside_the_configuration() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("tempo.toml");
    fs::write(folder.path().join("secret"), format!("\u{feff}{PASSWORD}\r\n")).unwrap();
    let users = "user = [
        { name = 'file', password = { file = 'secret' } },
        { name = 'env', password = { env = 'SECRET' } },
    ]";
    fs::write(&config, users).unwrap();
    let mut command = Command::new(TEMPO);
    command.args(["serve", "-p", "-1", "-c"]).arg(config).env("XDG_STATE_HOME", folder.path());
    let server = Process::spawn(command.env("SECRET", PASSWORD).env("TEMPO_AUTH", TOKEN));
    let address = server.wait_for_log("Listening for client connections on ");
    for login in [&["--user", "file"][..], &["--user", "env"], &["--auth", TOKEN]] {
        let mut publish = Command::new(TEMPO);
        publish.args(["pub", "a", "", "-s", &address]).args(login).env("NATS_PASSWORD", PASSWORD);
        assert!(publish.status().unwrap().success(), "{login:?}");
    }
}
