//! The daemon's own certificate authority. It signs one certificate, and its key is then forgotten.

use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::tools::MODEL_HOST;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;

pub struct Authority {
    pub certificate_pem: String,
    pub acceptor: TlsAcceptor,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let (certificate_pem, leaf, key) = issue().cannot("make the gateway's certificate")?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        // rustls would choose this group, for which the agent sends no key: a retry and slow sums in each of eight handshakes.
        let mut cryptography = Arc::unwrap_or_clone(crate::upstream::cryptography());
        cryptography.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let builder = rustls::ServerConfig::builder_with_provider(cryptography.into());
        let config = builder
            .with_safe_default_protocol_versions()
            .cannot("set up TLS")?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.into()], key.into());
        Ok(Self { certificate_pem, acceptor: Arc::new(config.cannot("set up TLS")?).into() })
    }
}

fn issue() -> Result<(String, rcgen::Certificate, KeyPair), rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "cowork model gateway");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;

    let mut leaf = CertificateParams::new([MODEL_HOST.to_owned()])?;
    leaf.distinguished_name.push(DnType::CommonName, MODEL_HOST);
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python 3.13 refuses a certificate without it.
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    Ok((authority.pem(), leaf.signed_by(&key, &authority)?, key))
}
