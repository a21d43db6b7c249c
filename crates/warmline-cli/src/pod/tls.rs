//! TLS that also takes two kinds of certificate that kubectl accepts and rustls does not: a server's
//! that is its own authority, and a user's of X.509 version 1, as `openssl x509 -req` long made them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use secrecy::ExposeSecret;
use tower::BoxError;

pub(super) fn settings(config: &Config) -> Result<ClientConfig, BoxError> {
    let mut anonymous = config.clone();
    let identity = take_identity(&mut anonymous.auth_info)?;
    let mut tls = anonymous.rustls_client_config()?;
    let provider = tls.crypto_provider().clone();
    if let Some((certificates, key)) = identity {
        let chain = CertificateDer::pem_slice_iter(&certificates).collect::<Result<_, _>>()?;
        let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(&key)?)?;
        tls.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    }
    // In a pod, kube's verifier follows the file of authorities as it is renewed.
    let keeps_verifier = config.accept_invalid_certs || config.root_cert_file.is_some();
    if let Some(authorities) = config.root_cert.clone().filter(|_| !keeps_verifier) {
        let authorities = Vec::from_iter(authorities.into_iter().map(CertificateDer::from));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        let usual =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build()?;
        tls.dangerous().set_certificate_verifier(Arc::new(PinnedVerifier { usual, authorities }));
    }
    Ok(tls)
}

type Pem = Vec<u8>;

/// The user's certificates and key, each of which a kubeconfig has in itself or in a file.
fn take_identity(user: &mut AuthInfo) -> Result<Option<(Pem, Pem)>, BoxError> {
    let read = |data: Option<String>, file: Option<String>| -> Result<_, BoxError> {
        Ok(match data {
            Some(data) => Some(BASE64_STANDARD.decode(data.trim())?),
            None => file.map(std::fs::read).transpose()?,
        })
    };
    let key_data = user.client_key_data.take().map(|key| key.expose_secret().into());
    let certificates = read(user.client_certificate_data.take(), user.client_certificate.take())?;
    Ok(certificates.zip(read(key_data, user.client_key.take())?))
}

/// Whether this is rustls's refusal of an authority's certificate as a server's.
fn is_own_authority(error: &rustls::Error) -> bool {
    format!("{error:?}").contains("CaUsedAsEndEntity")
}

/// Also accepts a server's certificate that is, byte for byte, one of the kubeconfig's authorities.
#[derive(Debug)]
struct PinnedVerifier {
    usual: Arc<WebPkiServerVerifier>,
    authorities: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // rustls has checked the certificate's dates before this refusal, but not its name.
            Err(error) if is_own_authority(&error) && self.authorities.contains(certificate) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
