//! TLS by rustls, with none of its provider features.
//!
//! rustls takes a program's default provider from those features, and has none if two are on. So we
//! use the provider that the program has installed, or else graviola, which needs no feature.

use std::error::Error;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::settings::otel::{Destination, Protocol};

#[derive(Clone)]
pub(super) struct Tls {
    connector: TlsConnector,
    server: ServerName<'static>,
}

impl Tls {
    pub(super) fn new(to: &Destination) -> Result<Self, Box<dyn Error>> {
        let provider = CryptoProvider::get_default().cloned().or_else(built_in_provider).ok_or(
            "there is no TLS provider; call rustls's `CryptoProvider::install_default` first",
        )?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots(to)?);
        let mut config = match &to.identity {
            Some(ours) => config.with_client_auth_cert(
                CertificateDer::pem_slice_iter(&ours.certificate).collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_slice(&ours.key)?,
            )?,
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![match to.protocol {
            Protocol::Grpc => b"h2".into(),
            Protocol::Http => b"http/1.1".into(),
        }];
        let host = to.url.host().unwrap_or_default().trim_matches(['[', ']']);
        Ok(Self { connector: Arc::new(config).into(), server: host.to_owned().try_into()? })
    }

    pub(super) async fn handshake(self, tcp: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        self.connector.connect(self.server, tcp).await
    }
}

fn roots(to: &Destination) -> Result<RootCertStore, Box<dyn Error>> {
    let certificates = match &to.authority {
        Some(pem) => CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err("no root certificate was found; set OTEL_EXPORTER_OTLP_CERTIFICATE".into());
    }
    Ok(roots)
}

/// graviola's provider, unless the CPU lacks one of the instructions that it would panic without.
fn built_in_provider() -> Option<Arc<CryptoProvider>> {
    #[cfg(all(feature = "tls", target_arch = "x86_64"))]
    if is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("avx2")
    {
        return Some(rustls_graviola::default_provider().into());
    }
    #[cfg(all(feature = "tls", target_arch = "aarch64"))]
    if std::arch::is_aarch64_feature_detected!("aes")
        && std::arch::is_aarch64_feature_detected!("pmull")
        && std::arch::is_aarch64_feature_detected!("sha2")
    {
        return Some(rustls_graviola::default_provider().into());
    }
    None
}
