//! A throwaway certificate, for measuring a server of one's own over TLS.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};

/// The PEM files of a self-signed ECDSA (P-256) certificate for 127.0.0.1.
pub struct Certificate {
    /// What the server shows. It is also the authority for clients to trust.
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl Certificate {
    /// Makes a new one in `folder`.
    pub fn write(folder: &Path) -> Result<Self> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&key)?;
        let (cert_file, key_file) = (folder.join("server.pem"), folder.join("server.key"));
        fs::write(&cert_file, certificate.pem())
            .and_then(|()| fs::write(&key_file, key.serialize_pem()))
            .with_context(|| format!("cannot write a certificate in {}", folder.display()))?;
        Ok(Self { cert_file, key_file })
    }
}
