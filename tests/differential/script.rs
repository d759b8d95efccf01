//! Random conversations between a few clients and a server.

use std::fmt;

use fastrand::Rng;

// Small limits, so that short scripts reach them.
pub const MAX_PAYLOAD: usize = 1024;
pub const MAX_CONTROL_LINE: usize = 256;
pub const MAX_SUBSCRIPTIONS: usize = 6;

pub const CLIENTS: usize = 3;
const STEPS: usize = 30;

/// Starts the sid of each member of a queue group that can have several: `shared-GROUP-N`.
pub const SHARED_SID: &str = "shared-";

/// Clients take turns, so that the order of events does not depend on the server's speed.
#[derive(Clone)]
pub struct Script {
    pub seed: u64,
    pub steps: Vec<Step>,
}

/// What one client sends without waiting. It connects first if it has no connection.
#[derive(Clone)]
pub struct Step {
    pub client: usize,
    pub frames: Vec<Vec<u8>>,
    pub ending: Ending,
}

#[derive(Clone)]
pub enum Ending {
    /// Send a PING and wait for its PONG.
    Flush,
    /// Send these bytes and nothing more, and wait for the server to close the connection.
    Offend(Vec<u8>),
    /// Send these bytes, whatever the server may make of them, and close the sending half.
    HangUp(Vec<u8>),
}

impl Script {
    pub fn random(seed: u64) -> Self {
        let mut author = Author {
            rng: Rng::with_seed(seed),
            declared_headers: [None; CLIENTS],
            client: 0,
            last_publish: None,
        };
        Self { seed, steps: (0..STEPS).map(|_| author.step()).collect() }
    }

    pub fn frame_count(&self) -> usize {
        self.steps.iter().map(|step| step.frames.len()).sum()
    }

    /// A copy that lacks the `index`th frame, and the steps that this leaves empty.
    pub fn without_frame(&self, mut index: usize) -> Self {
        let mut script = self.clone();
        for (position, step) in script.steps.iter_mut().enumerate() {
            if index < step.frames.len() {
                step.frames.remove(index);
                if step.frames.is_empty() {
                    script.steps.remove(position);
                }
                break;
            }
            index -= step.frames.len();
        }
        script
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Step { client, frames, ending } in &self.steps {
            for frame in frames {
                writeln!(f, "{client} > {}", frame.escape_ascii())?;
            }
            match ending {
                Ending::Flush => writeln!(f, "{client} flushes"),
                Ending::Offend(bytes) => {
                    writeln!(f, "{client} offends with {}", bytes.escape_ascii())
                }
                Ending::HangUp(bytes) => {
                    writeln!(f, "{client} hangs up after {}", bytes.escape_ascii())
                }
            }?;
        }
        Ok(())
    }
}

/// Goes before a faulty publish. Tempo deliberately reports only the fault, where nats-server would
/// first look at these two options.
const LENIENT: &[u8] = b"CONNECT {\"pedantic\":false,\"headers\":true}\r\n";

const OFFENCES: &[&str] = &[
    "G",
    "\r\n",
    " PING\r\n",
    "PUBL",
    "PUB\r\n",
    "MSG a 1 0\r\n\r\n",
    "RS+ a\r\n",
    "SUB a\r\n",
    "SUB a b c d\r\n",
    "UNSUB \r\n",
    "UNSUB 1 2 3\r\n",
    "INFO hello\r\n",
    "-ERR 'goodbye'\r\n",
    "CONNECT\r\n",
    "CONNECT []\r\n",
    "CONNECT {\"verbose\":\r\n",
    "CONNECT {\"verbose\":\"yes\"}\r\n",
    "CONNECT {\"name\":1}\r\n",
    "CONNECT {\"protocol\":2}\r\n",
    "CONNECT {\"account\":\"a\"}\r\n",
    "CONNECT {\"headers\":false,\"no_responders\":true}\r\n",
    "CONNECT {\"headers\":false,\"no_responders\":false}\r\nHPUB a 0 0\r\n\r\n",
];

const FAULTY_PUBLISHES: &[&str] = &[
    "PUB a\r\n",
    "PUB a -1\r\n",
    "PUB a b c 0\r\n",
    "PUB a 1000000000\r\n",
    "PUB a 1\r\nxy",
    "PUB a 1\r\nx\n",
    "PUB a 1\r\nx\ry",
    "HPUB a 1\r\n",
    "HPUB a 2 1\r\n",
];

const HEADERS: &[&str] = &[
    "NATS/1.0\r\n\r\n",
    "NATS/1.0\r\nKey: one\r\nkey:two\r\n\r\n",
    "NATS/1.0 408 Late\r\n\r\n",
    "not headers at all",
    "",
];

struct Author {
    rng: Rng,
    /// For each client, `None` while it has no connection.
    declared_headers: [Option<bool>; CLIENTS],
    client: usize,
    /// Repeats matter, since servers cache what they worked out for the last message.
    last_publish: Option<Vec<u8>>,
}

impl Author {
    fn step(&mut self) -> Step {
        self.client = self.rng.usize(..CLIENTS);
        self.last_publish = None;
        let mut frames = Vec::new();
        if self.declared_headers[self.client].is_none() {
            self.declared_headers[self.client] = Some(false);
            if !self.one_in(6) {
                frames.push(self.connect());
            }
        }
        frames.extend((0..self.rng.usize(1..10)).map(|_| self.frame()));
        let ending = match self.rng.u8(..16) {
            0 => Ending::Offend(self.offence()),
            1 => Ending::HangUp(self.damaged_frame()),
            _ => Ending::Flush,
        };
        if !matches!(ending, Ending::Flush) {
            self.declared_headers[self.client] = None;
        }
        Step { client: self.client, frames, ending }
    }

    fn frame(&mut self) -> Vec<u8> {
        match self.rng.u8(..50) {
            0..20 => self.publish(),
            20..26 => self.last_publish.clone().unwrap_or_else(|| self.publish()),
            26..39 => self.subscribe(),
            39..45 => self.unsubscribe(),
            45..47 => self.line("PING", &[]),
            47 => self.connect(),
            _ => self.pick(&["PONG\r\n", "+ok\n", "INFO {}\r\n", "PING me\r\n"]).into(),
        }
    }

    fn connect(&mut self) -> Vec<u8> {
        let headers = !self.one_in(4);
        self.declared_headers[self.client] = Some(headers);
        self.last_publish = None;
        let mut fields = vec![
            format!("\"headers\":{headers}"),
            format!("\"no_responders\":{}", headers && self.rng.bool()),
        ];
        for name in ["verbose", "pedantic", "echo", "unknown"] {
            let value = self.pick(&["true", "false", "false", "null"]);
            if !self.one_in(4) {
                fields.push(format!("\"{}\":{value}", self.any_case(name)));
            }
        }
        fields.push(self.pick(&["\"protocol\":0", "\"protocol\":1", "\"name\":\"é\\n\""]).into());
        self.rng.shuffle(&mut fields);
        self.line("CONNECT", &[&format!("{{{}}}", fields.join(","))])
    }

    fn publish(&mut self) -> Vec<u8> {
        let headers = (self.declared_headers[self.client] == Some(true) && self.one_in(3))
            .then(|| self.pick(HEADERS));
        let mut body = Vec::from(headers.unwrap_or_default());
        match self.rng.u8(..20) {
            0 => {}
            1 => body.resize(MAX_PAYLOAD, b'x'),
            2 => body.extend(b"\r\nPING\r\n"),
            3 => body.extend((0..self.rng.usize(..200)).map(|_| self.rng.u8(..))),
            _ => body.extend(self.rng.u16(..).to_string().bytes()),
        }
        let subject = self.subject(12);
        let reply = if self.one_in(3) { self.subject(12) } else { String::new() };
        let size = body.len().to_string();
        let line = match headers {
            Some(headers) => {
                self.line("HPUB", &[&subject, &reply, &headers.len().to_string(), &size])
            }
            None => self.line("PUB", &[&subject, &reply, &size]),
        };
        self.last_publish.insert([&line, &body, &b"\r\n"[..]].concat()).clone()
    }

    fn subscribe(&mut self) -> Vec<u8> {
        let pattern = self.subject(2);
        let (queue, sid) = match self.rng.u8(..8) {
            0..2 => self.shared_member(),
            2 => {
                let sid = self.own_sid();
                (format!("only-{}-{sid}", self.client), sid)
            }
            _ => (String::new(), self.own_sid()),
        };
        self.line("SUB", &[&pattern, &queue, &sid])
    }

    fn unsubscribe(&mut self) -> Vec<u8> {
        // A member of a shared group gets no maximum: when it ran out would depend on chance.
        let (sid, max) = match self.one_in(4) {
            true => (self.shared_member().1, ""),
            false => (self.own_sid(), self.pick(&["", "", "0", "1", "2", "3", "5", "-1", "x"])),
        };
        self.line("UNSUB", &[&sid, max])
    }

    /// Few enough that they collide.
    fn own_sid(&mut self) -> String {
        self.pick(&["1", "2", "3", "01", "sid.*", "a-much-longer-sid-than-clients-use"]).into()
    }

    fn shared_member(&mut self) -> (String, String) {
        let group = self.pick(&["red", "blue"]);
        (group.into(), format!("{SHARED_SID}{group}-{}", self.rng.u8(..2)))
    }

    /// One token in `wildcard_odds` is a wildcard, in a valid place or not.
    fn subject(&mut self, wildcard_odds: u8) -> String {
        let token_count = self.pick(&[1, 1, 2, 2, 2, 3]);
        let tokens: Vec<_> = (0..token_count)
            .map(|_| match () {
                () if self.one_in(wildcard_odds) => self.pick(&["*", "*", ">"]),
                () if self.one_in(12) => self.pick(&[
                    "",
                    "",
                    "A",
                    "7",
                    "a*",
                    ">>",
                    "é",
                    "\0",
                    "_INBOX",
                    "quite-a-long-token",
                ]),
                () => self.pick(&["a", "b"]),
            })
            .collect();
        Some(tokens.join(".")).filter(|subject| !subject.is_empty()).unwrap_or(".".into())
    }

    fn offence(&mut self) -> Vec<u8> {
        let faulty_publish = match self.rng.u8(..10) {
            0..6 => return self.pick(OFFENCES).into(),
            6 => {
                let [verb, end] =
                    [&["SUB", "PUB", "CONNECT"][..], &["", "\r\n"]].map(|words| self.pick(words));
                format!("{verb} {} 1{end}", "x".repeat(MAX_CONTROL_LINE - 1))
            }
            7 => format!("{} {}\r\n", self.pick(&["PUB a", "HPUB a b 0"]), MAX_PAYLOAD + 1),
            _ => self.pick(FAULTY_PUBLISHES).into(),
        };
        [LENIENT, faulty_publish.as_bytes()].concat()
    }

    /// A frame that is cut short, or has one byte of its control line changed.
    fn damaged_frame(&mut self) -> Vec<u8> {
        let mut frame = self.frame();
        let line_len = frame.iter().position(|byte| b"\r\n".contains(byte)).unwrap();
        match self.one_in(4) {
            true => frame.truncate(self.rng.usize(..=frame.len())),
            false => frame[self.rng.usize(..line_len)] = self.pick(b" \t.*19x-\0\xff"),
        }
        [LENIENT, &frame].concat()
    }

    /// A control line, mostly as clients write it. Empty fields are left out.
    fn line(&mut self, verb: &str, fields: &[&str]) -> Vec<u8> {
        let mut words: Vec<_> = fields.iter().copied().filter(|field| !field.is_empty()).collect();
        if !self.one_in(4) {
            words.insert(0, verb);
            return (words.join(" ") + "\r\n").into();
        }
        let mut line = self.any_case(verb);
        for word in words {
            line.extend([self.pick(&[" ", "\t", "  ", " \t "]), word]);
        }
        (line + self.pick(&["\r\n", "\n", " \r\n", "\t\n"])).into()
    }

    fn any_case(&mut self, word: &str) -> String {
        word.chars()
            .map(|letter| match self.rng.bool() {
                true => letter.to_ascii_uppercase(),
                false => letter.to_ascii_lowercase(),
            })
            .collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.rng.choice(choices).unwrap()
    }

    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }
}
