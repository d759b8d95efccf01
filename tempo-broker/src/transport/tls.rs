//! TLS, by rustls. It is given one record at a time and emptied at once, so that what waits does so
//! in buffers that the memory budget knows of.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;

use mio::net::TcpStream;
use parking_lot::Mutex;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{ContentType, ServerConfig, ServerConnection};
use webpki::EndEntityCert;

use super::pem;
use super::socket::{End, Received, read_plain};
use crate::config::{ConfigError, TlsConfig};
use crate::job::{MAX_TRANSFER, cost};

// The sizes of a record, from RFC 5246, section 6.2.
pub(super) const MAX_PLAINTEXT: usize = 1 << 14;
const HEADER: usize = 5;
const MAX_RECORD: usize = HEADER + MAX_PLAINTEXT + 2048;
/// rustls refuses a longer handshake message.
const MAX_JOINED: usize = 64 << 10;

/// Half a plain read, which leaves the turn about as much for routing it.
const MAX_READ: usize = MAX_TRANSFER / 2;

thread_local! {
    static CIPHERTEXT: RefCell<Box<[u8]>> = RefCell::new(vec![0; MAX_READ].into());
}

/// The broker's certificate and whom it trusts, for every port. A session is resumed only under
/// the ones that it began with, so nobody gets past a new authority by an old session.
#[derive(Clone)]
pub(crate) struct Certificates(Arc<ServerConfig>);

impl Certificates {
    pub fn load(config: &TlsConfig) -> Result<Self, ConfigError> {
        let provider = pem::provider();
        let verifier = match &config.ca_file {
            Some(file) => {
                let authorities = Arc::new(pem::authorities(file)?);
                WebPkiClientVerifier::builder_with_provider(authorities, Arc::clone(&provider))
                    .build()
                    .map_err(|error| pem::unusable(file, error))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let identity = pem::identity(&config.cert_file, &config.key_file)?;
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has cipher suites for the default versions")
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        // A rate is priced by one cipher, so a client must not choose a slower one.
        server.ignore_client_order = true;
        Ok(Self(Arc::new(server)))
    }

    pub(super) fn accept(&self) -> io::Result<Tls> {
        let connection = ServerConnection::new(Arc::clone(&self.0));
        Ok(Tls(Mutex::new(connection.map_err(io::Error::other)?)))
    }
}

/// One connection's session.
pub(super) struct Tls(Mutex<ServerConnection>);

impl Tls {
    pub fn is_established(&self) -> bool {
        !self.0.lock().is_handshaking()
    }

    pub fn certified_names(&self) -> Option<Vec<String>> {
        let session = self.0.lock();
        let certificate = EndEntityCert::try_from(session.peer_certificates()?.first()?).ok()?;
        // Nothing checks that a URI is one, and it must not pass for a DNS name.
        let uris = certificate.valid_uri_names().filter(|uri| uri.contains(':'));
        Some(certificate.valid_dns_names().chain(uris).map(String::from).collect())
    }

    pub fn has_output(&self) -> bool {
        self.0.lock().wants_write()
    }

    /// Appends whatever the session has to send, and then a record of `parts`.
    pub fn encrypt(&self, parts: &[IoSlice], output: &mut Vec<u8>) {
        let mut session = self.0.lock();
        take_output(&mut session, output);
        // An empty session has room for several records.
        let _ = session.writer().write_vectored(parts);
        take_output(&mut session, output);
    }

    pub fn close(&self, output: &mut Vec<u8>) {
        let mut session = self.0.lock();
        if !session.is_handshaking() {
            session.send_close_notify();
        }
        take_output(&mut session, output);
    }

    /// Returns how much plaintext the record held.
    fn decrypt(&self, mut record: &[u8]) -> Result<usize, End> {
        let refusal = |error: &dyn std::error::Error| End::Refused(format!("TLS failed: {error}"));
        let mut session = self.0.lock();
        while !record.is_empty() {
            if session.read_tls(&mut record).map_err(|error| refusal(&error))? == 0 {
                return Err(End::Left);
            }
        }
        match session.process_new_packets().map_err(|error| refusal(&error))? {
            state if state.peer_has_closed() => Err(End::Left),
            state => Ok(state.plaintext_bytes_to_read()),
        }
    }

    fn take_plaintext(&self, buffer: &mut [u8]) -> usize {
        self.0.lock().reader().read(buffer).unwrap_or(0)
    }

    /// rustls shrinks its record buffer only as it begins a read.
    fn shrink(&self) {
        struct Blocked;
        impl Read for Blocked {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(ErrorKind::WouldBlock.into())
            }
        }
        let _ = self.0.lock().read_tls(&mut Blocked);
    }
}

fn take_output(session: &mut ServerConnection, output: &mut Vec<u8>) {
    while session.wants_write() {
        session.write_tls(output).expect("a vector takes all that is written to it");
    }
}

/// The read half of a session.
#[derive(Default)]
pub(super) struct Decrypter {
    /// The beginning of a record, behind any whole ones that a read had no room for.
    ciphertext: Vec<u8>,
    /// What the session holds of the latest record.
    plaintext: usize,
    /// The records since the last with plaintext, which the session may be joining into one message.
    joined: usize,
    has_begun: bool,
}

impl Decrypter {
    /// Whether the client has sent anything that looks like TLS.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn memory(&self) -> usize {
        self.ciphertext.capacity() + self.plaintext + self.joined
    }

    /// Reads the socket once at most. Returns what came, and the end if that is right behind it.
    pub fn read(
        &mut self,
        tls: &Tls,
        tcp: &TcpStream,
        buffer: &mut [u8],
    ) -> (Received, Option<End>) {
        CIPHERTEXT.with_borrow_mut(|scratch| {
            let kept = self.ciphertext.len();
            scratch[..kept].copy_from_slice(&self.ciphertext);
            let wanted = buffer.len().clamp(MAX_RECORD, MAX_READ);
            let read = match kept < wanted {
                true => read_plain(tcp, &mut scratch[kept..wanted]),
                false => Ok(Received { has_more: true, ..Received::default() }),
            };
            let raw = read.clone().unwrap_or_default();
            let mut input = &scratch[..kept + raw.len];
            let mut received = Received { len: 0, ..raw };
            let failure = self.decrypt(tls, &mut input, buffer, &mut received).err();
            self.ciphertext = input.to_vec();
            received.has_more |= self.plaintext > 0;
            if !received.has_more {
                tls.shrink();
            }
            (received, failure.or(read.err().filter(|_| self.plaintext == 0)))
        })
    }

    /// Goes on until `input` has no whole record, or plaintext is left that `buffer` has no room for.
    fn decrypt(
        &mut self,
        tls: &Tls,
        input: &mut &[u8],
        buffer: &mut [u8],
        received: &mut Received,
    ) -> Result<(), End> {
        self.has_begun |= input.first() == Some(&ContentType::Handshake.into());
        if !self.has_begun && !input.is_empty() {
            return Err(End::Refused("it does not speak TLS".into()));
        }
        loop {
            if self.plaintext > 0 {
                let len = tls.take_plaintext(&mut buffer[received.len..]);
                received.len += len;
                self.plaintext -= len;
            }
            let (0, Some(record)) = (self.plaintext, first_record(input)) else { return Ok(()) };
            *input = &input[record.len()..];
            received.cost += cost::RECORD + record.len() * cost::ENCRYPTED_BYTE;
            self.plaintext = tls.decrypt(record)?;
            self.joined =
                if self.plaintext > 0 { 0 } else { MAX_JOINED.min(self.joined + record.len()) };
        }
    }
}

/// The first record, if it is whole. Of what cannot be one, just enough for rustls to refuse it.
fn first_record(input: &[u8]) -> Option<&[u8]> {
    let &[kind, .., high, low] = input.first_chunk::<HEADER>()?;
    let len = HEADER + usize::from(u16::from_be_bytes([high, low]));
    let is_record = len < MAX_RECORD && !matches!(kind.into(), ContentType::Unknown(_));
    input.get(..if is_record { len } else { HEADER })
}
