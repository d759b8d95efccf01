//! Certificates, made for each test.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use tempfile::TempDir;

/// A folder with `ca.pem`, and the `.pem` and `.key` of a `server` and a `client` that it has signed.
pub struct Pki(TempDir);

impl Pki {
    pub fn new() -> Self {
        let pki = Self(TempDir::new().unwrap());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        fs::write(pki.file("ca.pem"), authority.pem()).unwrap();
        for (file, names) in
            [("server", ["localhost", "127.0.0.1"]), ("client", ["a.test", "b.test"])]
        {
            let key = KeyPair::generate().unwrap();
            let mut subject = CertificateParams::new(names.map(String::from)).unwrap();
            let uri = format!("spiffe://test/{file}").try_into().unwrap();
            subject.subject_alt_names.push(SanType::URI(uri));
            subject.use_authority_key_identifier_extension = true;
            let certificate = subject.signed_by(&key, &authority).unwrap();
            fs::write(pki.file(&format!("{file}.pem")), certificate.pem()).unwrap();
            fs::write(pki.file(&format!("{file}.key")), key.serialize_pem()).unwrap();
        }
        pki
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
