//! A client's end of TLS and of WebSocket, by the libraries' own clients.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, StreamOwned, SupportedProtocolVersion};
use tempo_broker::{TlsConfig, pem};
use tungstenite::{Error, Message, WebSocket};

use crate::pki::Pki;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

impl Pki {
    pub fn server(&self) -> TlsConfig {
        TlsConfig::new(self.file("server.pem"), self.file("server.key"))
    }

    /// A client that trusts this authority, and shows a certificate from `issuer`.
    pub fn client(
        &self,
        version: &'static SupportedProtocolVersion,
        issuer: Option<&Self>,
    ) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(pem::authorities(&self.file("ca.pem")).unwrap());
        let Some(issuer) = issuer else { return builder.with_no_client_auth() };
        let identity = pem::identity(&issuer.file("client.pem"), &issuer.file("client.key"));
        builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.unwrap())))
    }
}

pub fn encrypt(tcp: TcpStream, config: ClientConfig) -> StreamOwned<ClientConnection, TcpStream> {
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    StreamOwned::new(session.unwrap(), tcp)
}

/// Reads a line, and nothing behind it.
pub fn read_line(stream: &mut impl Read) -> io::Result<String> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        line.extend(byte);
    }
    Ok(String::from_utf8(line).unwrap())
}

pub fn upgrade<S: Stream>(stream: S) -> WebSocket<S> {
    tungstenite::client("ws://localhost/", stream).map_err(|error| error.to_string()).unwrap().0
}

/// The byte stream in a WebSocket. Each write is a message.
pub struct Framed<S>(pub WebSocket<S>, pub Bytes);

impl<S: Stream> Read for Framed<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            match self.0.read().map_err(as_io)? {
                Message::Binary(bytes) => self.1 = bytes,
                Message::Close(_) => return Ok(0),
                other => panic!("expected a binary message, got {other:?}"),
            }
        }
        (&mut self.1).reader().read(buffer)
    }
}

impl<S: Stream> Write for Framed<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec().into()).map(|()| bytes.len()).map_err(as_io)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn as_io(error: Error) -> io::Error {
    if let Error::Io(error) = error { error } else { io::Error::new(ErrorKind::BrokenPipe, error) }
}
