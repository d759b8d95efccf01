//! The options of TLS, for `serve` and for the client commands.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};
use tempo_broker::{TlsConfig, pem};

/// What a broker shows, and asks for.
#[derive(Args)]
pub struct ServerTls {
    /// Require TLS, with the certificate in this PEM file
    #[arg(long, value_name = "FILE", requires = "tlskey")]
    tlscert: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "tlscert")]
    tlskey: Option<PathBuf>,

    /// Require a certificate of each client
    #[arg(long)]
    tlsverify: bool,

    /// The authorities that sign clients' certificates
    #[arg(long, value_name = "FILE")]
    tlscacert: Option<PathBuf>,
}

impl ServerTls {
    /// Overrides what a file has set.
    pub fn apply(&self, mut tls: Option<TlsConfig>) -> Result<Option<TlsConfig>> {
        if let Some((cert_file, key_file)) = self.tlscert.clone().zip(self.tlskey.clone()) {
            let rest = tls.unwrap_or_else(|| TlsConfig::new(&cert_file, &key_file));
            tls = Some(TlsConfig { cert_file, key_file, ..rest });
        }
        ensure!(
            tls.is_some() || !(self.tlsverify || self.tlscacert.is_some()),
            "--tlsverify and --tlscacert need --tlscert and --tlskey, or a [tls] table"
        );
        Ok(tls.map(|tls| TlsConfig {
            verify: tls.verify || self.tlsverify,
            ca_file: self.tlscacert.clone().or(tls.ca_file),
            ..tls
        }))
    }
}

/// Whom a client trusts, and what it shows. Any of these makes it insist on TLS.
#[derive(Args)]
pub struct ClientTls {
    /// Use TLS, and trust the authorities in this PEM file [default: the system's]
    #[arg(long, value_name = "FILE", global = true)]
    tlsca: Option<PathBuf>,

    /// Use TLS, and show the certificate in this PEM file
    #[arg(long, value_name = "FILE", global = true, requires = "tlskey")]
    tlscert: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, value_name = "FILE", global = true, requires = "tlscert")]
    tlskey: Option<PathBuf>,

    /// Use TLS, and shake hands before the broker's greeting
    #[arg(long, global = true)]
    pub tlsfirst: bool,
}

impl ClientTls {
    pub fn is_given(&self) -> bool {
        self.tlsfirst || self.tlsca.is_some() || self.tlscert.is_some()
    }

    /// Reads the files.
    pub fn config(&self) -> Result<ClientConfig> {
        let authorities = match &self.tlsca {
            Some(file) => pem::authorities(file)?,
            None => system_authorities()?,
        };
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities);
        Ok(match self.tlscert.as_ref().zip(self.tlskey.as_ref()) {
            Some((cert_file, key_file)) => {
                let identity = SingleCertAndKey::from(pem::identity(cert_file, key_file)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        })
    }
}

fn system_authorities() -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    (!store.is_empty()).then_some(store).context("the system trusts no authority; give --tlsca")
}
