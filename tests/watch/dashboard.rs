//! The dashboard, in a real browser.

use std::io::Write;

use tempfile::TempDir;

use crate::support::chromium;
use crate::{PATIENT_TOPIC, Watched};

/// The document once its script has run for a moment, and the browser's log.
fn render(url: &str) -> (String, String) {
    let profile = TempDir::new().unwrap();
    let mut chromium = chromium(profile.path());
    chromium.args(["--virtual-time-budget=1500", "--dump-dom", url]);
    let output = chromium.output().expect("chromium is missing; run scripts/test");
    let [document, log] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into());
    (document, log)
}

/// What the element with this `id` holds, up to the end of its section.
fn part<'a>(document: &'a str, id: &str) -> &'a str {
    let (_, rest) = document.split_once(&format!("id=\"{id}\"")).unwrap();
    rest.split("</section>").next().unwrap()
}

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn it_names_the_culprits_and_shows_their_markup_as_text() {
    let broker = Watched::tempo(PATIENT_TOPIC);
    let _stuck = broker.client("<img src=x onerror=alert(1)>", "SUB jobs.<u>x</u> 1\r\n");
    broker.flood("<script>alert(2)</script>", "jobs.<u>x</u>");
    broker.client("<i>rude</i>", "").write_all(b"NONSENSE\r\n").unwrap();
    broker.once("/overview", |page| {
        page["topics"][0]["state"] == "paused" && page["closed"][0].is_object()
    });

    let (document, log) = render(&format!("http://{}/", broker.http));
    for (id, text) in [
        ("tiles", ">0 of 1<"),
        ("tiles", ">78%<"),
        ("topics", r#">&lt;b&gt;"jobs\&lt;/b&gt;<"#),
        ("topics", "Waiting for a subscriber"),
        ("publishers", ">&lt;script&gt;alert(2)&lt;/script&gt;<"),
        ("publishers", ">Paused<"),
        ("laggards", ">&lt;img src=x onerror=alert(1)&gt;<"),
        ("laggards", ">jobs.&lt;u&gt;x&lt;/u&gt;<"),
        ("closed", ">&lt;i&gt;rude&lt;/i&gt;<"),
    ] {
        assert!(part(&document, id).contains(text), "no {text} under {id} in {document}");
    }
    // An exception, or anything that the policy blocks, goes to the console.
    assert!(!log.contains(":CONSOLE"), "{log}");
}

#[test]
#[ignore = "needs Chromium; run scripts/test"]
fn it_works_behind_a_login() {
    let broker = Watched::tempo("[[user]]\nname = 'ann'\npassword = 'secret'\nmonitor = true");
    let (document, _) = render(&format!("http://ann:secret@{}/", broker.http));
    assert!(part(&document, "topics").contains(">unreserved<"), "{document}");
}

#[test]
fn a_topic_at_its_cap_is_not_said_to_keep_up() {
    let broker =
        Watched::tempo("[[topic]]\nname = 'a'\nsubjects = ['a']\nshare = 50\nrate_limit = 10");
    broker.flood("eager", "a");
    broker.once("/overview", |page| {
        page["topics"][0]["state"] == "capped" && page["troubled_topics"] == 0
    });
}

#[test]
fn its_policy_allows_nothing_inline_or_from_elsewhere() {
    let head = Watched::tempo("").get("/").head;
    assert!(
        head.contains("content-security-policy: default-src 'none'; script-src 'self';"),
        "{head}"
    );
}
