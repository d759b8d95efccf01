//! The generator against a small server that misbehaves on purpose.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use tempo_load::{Error, Outcome, Pace, Stream, StreamOutcome, Workload};

/// What the server does about the third message.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Drop,
    Repeat,
    SwapWithNext,
    /// Stops reading the publisher for this long.
    Stall(Duration),
    /// Sends PING after it, and nothing more until the answer.
    AwaitPong,
    CloseSubscriber,
    Die,
    Refuse,
}

/// Relays from one publisher to one subscriber.
#[derive(Default)]
struct Relay {
    subscriber: Mutex<Option<TcpStream>>,
    ponged: Mutex<bool>,
    pong: Condvar,
}

impl Relay {
    fn serve(&self, mut client: TcpStream, fault: Fault) -> io::Result<()> {
        client.write_all(b"INFO {}\r\n")?;
        let mut input = BufReader::new(client.try_clone()?);
        let (mut line, mut messages, mut held) = (String::new(), 0, Vec::new());
        while input.read_line(&mut line)? > 0 {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PING"] => client.write_all(b"PONG\r\n")?,
                ["PONG"] => {
                    *self.ponged.lock().unwrap() = true;
                    self.pong.notify_all();
                }
                ["SUB", ..] => *self.subscriber.lock().unwrap() = Some(client.try_clone()?),
                ["PUB", subject, size] => {
                    let mut payload = vec![0; size.parse::<usize>().unwrap() + 2];
                    input.read_exact(&mut payload)?;
                    let frame =
                        [format!("MSG {subject} 1 {size}\r\n").into_bytes(), payload].concat();
                    messages += 1;
                    let mut subscriber = self.subscriber.lock().unwrap();
                    let subscriber = subscriber.as_mut().unwrap();
                    match if messages == 3 { fault } else { Fault::None } {
                        Fault::None => {
                            _ = subscriber.write_all(&[frame, std::mem::take(&mut held)].concat())
                        }
                        Fault::Drop => {}
                        Fault::Repeat => subscriber.write_all(&frame.repeat(2))?,
                        Fault::SwapWithNext => held = frame,
                        Fault::Stall(time) => {
                            thread::sleep(time);
                            subscriber.write_all(&frame)?;
                        }
                        Fault::AwaitPong => {
                            subscriber.write_all(&[&frame[..], b"PING\r\n"].concat())?;
                            drop(
                                self.pong
                                    .wait_while(self.ponged.lock().unwrap(), |ponged| !*ponged),
                            );
                        }
                        Fault::CloseSubscriber => subscriber.shutdown(Shutdown::Both)?,
                        Fault::Die => return subscriber.shutdown(Shutdown::Both),
                        Fault::Refuse => {
                            client.write_all(b"-ERR 'Maximum Payload Violation'\r\n")?
                        }
                    }
                }
                _ => {}
            }
            line.clear();
        }
        Ok(())
    }
}

fn run(fault: Fault, stream: Stream) -> Result<Outcome, Error> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap().to_string().parse().unwrap();
    let relay = Arc::new(Relay::default());
    thread::spawn(move || {
        for client in listener.incoming().take(2) {
            let relay = relay.clone();
            thread::spawn(move || relay.serve(client?, fault));
        }
    });
    let (warm_up, duration) = (Duration::ZERO, Duration::from_millis(500));
    tempo_load::run(&Workload { warm_up, duration, ..Workload::new([stream]) }, &server, |_| {})
}

fn paced() -> Stream {
    Stream::paced("a", 16, 200.0)
}

fn outcome(fault: Fault, stream: Stream) -> StreamOutcome {
    run(fault, stream).unwrap().streams.remove(0)
}

#[test]
fn a_faithful_server_delivers_the_whole_schedule() {
    let got = outcome(Fault::None, paced());
    assert_eq!(
        (got.sent, got.unsent, got.delivered, got.lost, got.disordered),
        (100, 0, 100, 0, 0)
    );
    assert_eq!(got.latency.unwrap().samples, 100);
    assert!(got.throughput.is_some());
}

#[test]
fn one_message_dropped_from_a_flood_voids_its_throughput() {
    let got = outcome(Fault::Drop, Stream::flood("a", 1024));
    assert_eq!((got.lost, got.disordered, got.throughput), (1, 0, None));
}

#[test]
fn a_lossy_stream_keeps_its_throughput() {
    let got = outcome(Fault::Drop, Stream { lossy: true, ..paced() });
    assert!(got.lost >= 1 && got.throughput.is_some());
}

#[test]
fn a_repeated_or_overtaken_message_is_noticed() {
    for fault in [Fault::Repeat, Fault::SwapWithNext] {
        let got = outcome(fault, paced());
        assert_eq!((got.lost, got.disordered, got.throughput), (0, 1, None));
    }
}

#[test]
fn a_stall_counts_against_the_messages_that_could_not_be_sent_meanwhile() {
    // These fill the socket's buffers, so most are still unsent when the stall ends.
    let got = outcome(Fault::Stall(Duration::from_millis(600)), Stream::paced("a", 1 << 20, 100.0));
    assert!(got.latency.unwrap().p50_us > 300_000.0);
}

#[test]
fn a_window_stops_the_publisher_until_its_messages_arrive() {
    let got = outcome(Fault::Drop, Stream { pace: Pace::Window(1), ..paced() });
    assert!(got.sent <= 3 && got.delivered <= 2, "{got:?}");
}

#[test]
fn a_ping_among_messages_is_answered() {
    assert_eq!(outcome(Fault::AwaitPong, paced()).delivered, 100);
}

#[test]
fn a_closed_subscriber_is_counted_with_what_it_missed() {
    let got = run(Fault::CloseSubscriber, paced()).unwrap();
    assert_eq!((got.disconnections, got.streams[0].lost), (1, 98));
}

#[test]
fn a_server_that_dies_or_refuses_ends_the_run() {
    let error = |fault| run(fault, paced()).unwrap_err().to_string();
    assert_eq!(error(Fault::Die), "the server went away");
    assert_eq!(error(Fault::Refuse), "the server refused: Maximum Payload Violation");
}

#[test]
fn an_impossible_workload_is_refused_with_the_reason() {
    for (stream, reason) in [
        (Stream::flood("a b", 16), "without spaces"),
        (Stream::flood("a", 7), "from 8 bytes"),
        (Stream::paced("a", 16, f64::NAN), "a rate above zero"),
        (Stream { publishers: 0.into(), ..paced() }, "publishers"),
        (Stream { pace: Pace::Window(1), subscribers: 0.into(), ..paced() }, "a subscriber"),
    ] {
        let error = Workload::new([stream]).validate().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
