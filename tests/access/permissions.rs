//! Allow and deny lists. One script says what they mean, and nats-server must agree with it.

use super::*;

fn tempo(more: &str) -> Server {
    let config = format!(
        "[[user]]
        name = 'free'
        password = '{PASSWORD}'

        [[user]]
        name = 'bound'
        password = '{PASSWORD}'
        publish = {{ allow = ['out.>'], deny = ['out.secret'] }}
        subscribe.allow = ['in.>', 'one.*', 'jobs', 'jobs v1.*']
        subscribe.deny = ['in.secret', 'in.solo crowd']

        [[user]]
        name = 'service'
        password = '{PASSWORD}'
        allow_responses = {{ max = 2 }}
        {more}"
    );
    Server::tempo().config(&config).start()
}

fn nats() -> Server {
    let config = format!(
        "authorization {{ users = [
            {{ user: free, password: '{PASSWORD}' }}
            {{ user: bound, password: '{PASSWORD}', permissions: {{
                publish: {{ allow: ['out.>'], deny: ['out.secret'] }}
                subscribe: {{
                    allow: ['in.>', 'one.*', 'jobs', 'jobs v1.*']
                    deny: ['in.secret', 'in.solo crowd']
                }}
            }} }}
            {{ user: service, password: '{PASSWORD}', permissions: {{ allow_responses: {{ max: 2 }} }} }}
        ] }}"
    );
    Server::nats().config(&config).start()
}

pub fn denied(what: &str) -> String {
    format!("-ERR 'Permissions Violation for {what}'")
}

pub fn publish(subjects: &[&str]) -> String {
    subjects.iter().map(|subject| format!("PUB {subject} 0\n\n")).collect()
}

fn play(server: &Server) {
    let [mut free, mut bound, mut service] =
        ["free", "bound", "service"].map(|it| Client::of(it, server));

    free.say("SUB > 1\n");
    assert_eq!(
        bound.say(&publish(&["out.a", "out.secret", "out.secret", "out.a", "a\"b"])),
        [r#""out.secret""#, r#""out.secret""#, r#""a\"b""#]
            .map(|it| denied(&format!("Publish to {it}")))
    );
    assert_eq!(free.say("UNSUB 1\n"), ["MSG out.a 1 0"; 2]);

    for (subscription, refusal) in [
        (">", r#"">""#),
        ("in.secret", r#""in.secret""#),
        ("in.secret q", r#""in.secret" using queue "q""#),
        ("in.solo crowd", r#""in.solo" using queue "crowd""#),
        ("jobs v2.a", r#""jobs" using queue "v2.a""#),
    ] {
        let refusal = denied(&format!("Subscription to {refusal}"));
        assert_eq!(bound.say(&format!("SUB {subscription} 1\n")), [refusal]);
    }
    let allowed = "SUB in.* 1\nSUB jobs 2\nSUB jobs v1.a 3\nSUB one.* 4\nSUB in.solo q 5\n";
    assert_eq!(bound.say(allowed), [""; 0]);
    free.say(&publish(&["in.a", "in.secret", "in.secret", "in.a"]));
    assert_eq!(bound.say("UNSUB 1\nSUB in.* crowd 6\n"), ["MSG in.a 1 0"; 2]);

    // A member that may not have a message leaves it to the others.
    free.say("SUB in.* crowd 2\n");
    assert_eq!(free.say(&publish(&["in.secret"; 40])), ["MSG in.secret 2 0"; 40]);
    assert_eq!(bound.say(""), [""; 0]);

    service.say("SUB ask 1\n");
    assert_eq!(service.say(&publish(&["inbox"])), [denied(r#"Publish to "inbox""#)]);
    free.say("SUB inbox 3\nPUB ask inbox 0\n\n");
    assert_eq!(service.say(""), ["MSG ask 1 inbox 0"]);
    assert_eq!(service.say(&publish(&["inbox"; 3])), [denied(r#"Publish to "inbox""#)]);
    assert_eq!(free.say(""), ["MSG inbox 3 0"; 2]);
}

#[test]
fn hold_in_unreserved_traffic() {
    play(&tempo(""));
}

#[test]
fn hold_in_a_topic() {
    play(&tempo("[[topic]]\nname = 'some'\nsubjects = ['out.>', 'in.>', 'ask']\nshare = 50"));
}

#[test]
#[ignore = "needs nats-server; run scripts/test"]
fn are_those_of_nats_server() {
    play(&nats());
}

#[test]
fn a_wildcard_reaches_no_further_than_the_lists() {
    let server = tempo("");
    let (mut free, mut bound) = (Client::of("free", &server), Client::of("bound", &server));
    assert_eq!(
        bound.say("SUB one.> 1\nSUB in.* crowd 2\n"),
        [denied(r#"Subscription to "one.>""#)]
    );
    free.say(&publish(&["in.solo", "in.a"]));
    assert_eq!(bound.say(""), ["MSG in.a 2 0"]);
}

#[test]
fn a_wildcard_does_not_join_a_group_that_is_closed_to_it() {
    let server = tempo(&format!(
        "[[user]]\nname = 'worker'\npassword = '{PASSWORD}'\nsubscribe.allow = ['>', 'jobs v1']"
    ));
    let mut worker = Client::of("worker", &server);
    let refusal = denied(r#"Subscription to "jobs" using queue "v2""#);
    assert_eq!(worker.say("SUB jobs v2 1\nSUB * v2 2\n"), [refusal]);
    assert_eq!(worker.say(&publish(&["jobs", "other"])), ["MSG other 2 0"]);
    assert_eq!(worker.say("SUB * v1 3\nPUB jobs 0\n\n"), ["MSG jobs 3 0"]);
}

#[test]
fn no_request_opens_a_denied_subject_and_none_of_ones_own_opens_any() {
    let server = tempo("publish = { allow = ['ask'], deny = ['secret'] }");
    let [mut free, mut service, mut twin] =
        ["free", "service", "service"].map(|it| Client::of(it, &server));
    service.say("SUB ask 1\nPUB ask own 0\n\n");
    twin.say("PUB ask twins 0\n\n");
    free.say("SUB * 1\nPUB ask secret 0\n\nPUB ask inbox 0\n\n");
    assert_eq!(service.say("").len(), 3);
    assert_eq!(
        service.say(&publish(&["own", "twins", "secret", "inbox"])),
        ["own", "twins", "secret"].map(|it| denied(&format!("Publish to {it:?}")))
    );
    assert_eq!(free.say(""), ["MSG inbox 1 0"]);
}
