//! Reads certificates and keys for TLS, with errors that name the file.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{CipherSuite, Error, RootCertStore};

use crate::config::ConfigError;

/// Many times a bundle of all the public authorities.
const MAX_FILE: u64 = 16 << 20;

/// The cryptography that keys are read for.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no cmake to build")]
pub fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Every TLS 1.3 client has this cipher, and with AES instructions it is the fastest.
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

/// The authorities whose certificates are in `file`.
pub fn authorities(file: &Path) -> Result<RootCertStore, ConfigError> {
    let mut store = RootCertStore::empty();
    for certificate in all(file, "certificate")? {
        store.add(certificate).map_err(|error| unusable(file, error))?;
    }
    Ok(store)
}

/// A chain of certificates, and the private key of the first.
pub fn identity(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, ConfigError> {
    let chain = all::<CertificateDer>(cert_file, "certificate")?;
    let key = all::<PrivateKeyDer>(key_file, "unencrypted private key")?.swap_remove(0);
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        Error::InconsistentKeys(_) => {
            unusable(key_file, format_args!("it is not the key of {}", cert_file.display()))
        }
        Error::InvalidCertificate(_) => unusable(cert_file, error),
        _ => unusable(key_file, error),
    })
}

/// One or more.
fn all<T: PemObject>(file: &Path, kind: &str) -> Result<Vec<T>, ConfigError> {
    let mut text = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_FILE + 1).read_to_end(&mut text))
        .map_err(|error| unusable(file, error))?;
    if text.len() as u64 > MAX_FILE {
        return Err(unusable(file, "it is larger than 16 MiB"));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    // The parser's errors are left out, since they may quote a key.
    match T::pem_slice_iter(text).collect::<Result<Vec<T>, pem::Error>>() {
        Ok(all) if all.is_empty() => Err(unusable(file, format_args!("it holds no {kind} in PEM"))),
        Ok(all) => Ok(all),
        Err(_) => Err(unusable(file, "its PEM is damaged")),
    }
}

pub(super) fn unusable(file: &Path, cause: impl Display) -> ConfigError {
    ConfigError::new(format!("cannot use {} for TLS: {cause}", file.display()))
}
