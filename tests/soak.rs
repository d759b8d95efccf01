//! Healthy clients lose nothing while others misbehave and the topics and limits keep changing.
//!
//! It runs for a few seconds. For a real soak, which prints memory and descriptors as it goes:
//!
//! ```text
//! TEMPO_SOAK=10m cargo test --release --test soak -- --nocapture
//! ```

mod support;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use rustix::process::{Pid, kill_process};
use support::{PATIENCE, Server, Signal};
use tempo_load::{Reply, Stream, Workload};

const HELLO: &[u8] = b"CONNECT {\"verbose\":false}\r\n";
const VANDALS: u64 = 4;

#[test]
fn healthy_clients_lose_nothing_and_every_descriptor_comes_back() {
    let duration = env::var("TEMPO_SOAK").unwrap_or("4s".into());
    let duration = humantime::parse_duration(&duration).unwrap();
    let config = limits(&mut Rng::with_seed(0));
    let mut server = Server::tempo().config(&config).args(["--workers", "2"]).start();
    let (at_rest, end) = (descriptors(&server), Instant::now() + duration);

    let outcome = thread::scope(|scope| {
        let server = &server;
        for seed in 0..VANDALS {
            scope.spawn(move || repeat_until(end, seed, |random| misbehave(server.addr(), random)));
        }
        scope.spawn(move || repeat_until(end, VANDALS, |random| reload(server, random)));
        scope.spawn(move || watch(server, duration));
        let workload = Workload { duration, patience: PATIENCE, ..Workload::new(healthy()) };
        tempo_load::run(&workload, &server.url().parse().unwrap(), |_| {}).unwrap()
    });

    assert_eq!(outcome.disconnections, 0);
    for stream in &outcome.streams {
        println!("{}: {} delivered", stream.subject, stream.delivered);
        assert!(stream.delivered > 0 && stream.lost == 0 && stream.disordered == 0, "{stream:?}");
    }
    let deadline = Instant::now() + PATIENCE;
    while descriptors(&server) > at_rest {
        assert!(Instant::now() < deadline, "{} descriptors are open", descriptors(&server));
        thread::sleep(Duration::from_millis(50));
    }
    server.wait_for_log("Reloaded");
    server.signal(Signal::TERM);
    assert!(server.wait().success());
}

fn healthy() -> [Stream; 3] {
    let paced =
        |subject, size, rate| Stream { batch: Some(10), ..Stream::paced(subject, size, rate) };
    [
        Stream { publishers: 3.into(), subscribers: 2.into(), ..paced("a.orders", 128, 10_000.0) },
        Stream { size: 16..=8_192, subjects: 50, ..paced("b.files", 16, 1_000.0) },
        // Replies to requests that were in different topics may overtake each other.
        Stream { reply: Reply::Sized(64), ordered: false, ..paced("c.quotes", 64, 1_000.0) },
    ]
}

fn repeat_until(end: Instant, seed: u64, act: impl Fn(&mut Rng)) {
    let mut random = Rng::with_seed(seed);
    while Instant::now() < end {
        act(&mut random);
        thread::sleep(Duration::from_millis(random.u64(..100)));
    }
}

/// One client's life. Its errors are the broker closing it, which it has asked for.
fn misbehave(address: SocketAddr, random: &mut Rng) {
    let mut client = TcpStream::connect(address).unwrap();
    client.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    client.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let noise = [&b"PUB noise 65536\r\n"[..], &[b'x'; 65_536], b"\r\n"].concat();
    let script: Vec<u8> = match random.u8(..5) {
        // Garbage.
        0 => (0..random.usize(1..5_000)).map(|_| random.u8(..)).collect(),
        // Killed in the middle of a frame.
        1 => [HELLO, &noise[..random.usize(..noise.len())]].concat(),
        // Stalls on the healthy clients' messages, and on its own.
        2 => [HELLO, b"SUB a.> 1\r\nSUB b.> 2\r\nSUB noise 3\r\n", &noise.repeat(100)].concat(),
        // Leaves its subscriptions behind.
        3 => (0..1_000)
            .flat_map(|sid| format!("SUB x.{}.* q {sid}\r\n", random.u64(..)).into_bytes())
            .collect(),
        _ => [HELLO, b"SUB a.* 1\r\nUNSUB 1 3\r\nPING\r\n"].concat(),
    };
    _ = client.write_all(&script);
    thread::sleep(Duration::from_millis(random.u64(..300)));
    // Closing with unread input resets the connection.
    if random.bool() {
        _ = client.read(&mut [0; 65_536]);
    }
}

/// Any that leave room for the healthy clients.
fn limits(random: &mut Rng) -> String {
    format!(
        "[limits]\nmemory = '{}MiB'\nmax_pending = '{}MiB'\nmax_payload = '{}KiB'\n\
         max_control_line = {}\nmax_connections = {}\nmax_subscriptions = {}\n\
         ping_interval = '{}s'\nwrite_deadline = '{}s'\n",
        random.u32(128..=256),
        random.u32(16..=32),
        16 << random.u32(..8),
        256 << random.u32(..10),
        random.u32(500..1_000),
        random.u32(500..2_000),
        random.u32(5..60),
        random.u32(5..10),
    )
}

/// Topics come and go, change their shares, and take each other's subjects.
fn reload(server: &Server, random: &mut Rng) {
    let mut patterns = ["a.>", "a.orders", "b.>", "b.files.*", "c.*", "noise"];
    random.shuffle(&mut patterns);
    let mut text = limits(random);
    for (name, pattern) in patterns.iter().take(random.usize(..=patterns.len())).enumerate() {
        let share = random.u8(5..16);
        text += &format!("[[topic]]\nname = '{name}'\nsubjects = ['{pattern}']\nshare = {share}\n");
    }
    server.rewrite_config(&text);
    kill_process(Pid::from_raw(server.id() as i32).unwrap(), Signal::HUP).unwrap();
}

fn watch(server: &Server, duration: Duration) {
    const LOOKS: u32 = 50;
    for tenth in 1..=10 {
        let look = |_| {
            thread::sleep(duration / 10 / LOOKS);
            (resident_kibibytes(server), descriptors(server))
        };
        let (mut memory, open): (Vec<_>, Vec<_>) = (0..LOOKS).map(look).unzip();
        memory.sort();
        let (median, most) = (memory[memory.len() / 2] >> 10, open.iter().max().unwrap());
        println!("{:>3}%: a median of {median} MiB, and at most {most} descriptors", tenth * 10);
    }
}

fn resident_kibibytes(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let mut words = status.split_whitespace().skip_while(|&word| word != "VmRSS:");
    words.nth(1).unwrap().parse().unwrap()
}

fn descriptors(server: &Server) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count()
}
