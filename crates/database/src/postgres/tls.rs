//! TLS for PostgreSQL, which checks as much of the server's certificate as `sslmode` asks.

use std::path::Path;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};

use super::socket::Socket;
use crate::{DatabaseAddress, TlsMode, connection_lost};

#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

pub(super) fn secure(
    mut socket: Socket,
    address: &DatabaseAddress,
) -> Result<StreamOwned<ClientConnection, Socket>> {
    let name = ServerName::try_from(address.host.clone()).map_err(Error::invalid_argument)?;
    let mut client =
        ClientConnection::new(config(address)?.into(), name).map_err(Error::internal)?;
    client.complete_io(&mut socket).map_err(|error| match error.downcast::<rustls::Error>() {
        Ok(cause) => Error::unsupported(format!(
            "TLS has failed: {cause}; name the authority of the server's certificate with \
             ?sslrootcert=FILE, and the server as that certificate does"
        )),
        Err(error) => connection_lost(error),
    })?;
    Ok(StreamOwned::new(client, socket))
}

fn config(address: &DatabaseAddress) -> Result<ClientConfig> {
    let mode = address.tls();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match (&address.root_certificate, mode) {
        (Some(path), _) => certificates(path)?,
        // Anybody can get a certificate from a public authority, so only its name would tell.
        (None, TlsMode::VerifyCa) => {
            return Err(Error::invalid_argument("sslmode=verify-ca needs sslrootcert"));
        }
        (None, TlsMode::VerifyFull) => rustls_native_certs::load_native_certs().certs,
        (None, _) => Vec::new(),
    });
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier { mode, roots, algorithms: provider.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::internal)?.dangerous();
    let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
    let (Some(certificate), Some(key)) = (&address.client_certificate, &address.client_key) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    builder
        .with_client_auth_cert(certificates(certificate)?, key)
        .map_err(|own| unreadable(certificate, own))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match all {
        Ok(all) if all.is_empty() => Err(unreadable(path, "it has no certificate")),
        all => all.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::invalid_argument(format!("{} is no usable PEM file: {cause}", path.display()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let Self { roots, algorithms, .. } = self;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms.all,
            )?;
            if self.mode == TlsMode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_verifying(|| {
            verify_tls12_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.if_verifying(|| {
            verify_tls13_signature(message, certificate, signature, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// An unchecked certificate proves nothing by its signature, and may be too old a kind to parse.
    fn if_verifying(
        &self,
        verify: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            verify()
        } else {
            Ok(HandshakeSignatureValid::assertion())
        }
    }
}
