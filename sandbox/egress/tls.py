"""Ends TLS for a sandbox under any name, with certificates that only this sandbox trusts."""

import base64
import hashlib
import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox.egress.rules import literal
from sandbox.network import Connection
from sandbox.protocols import TlsConnection

_KEPT_HOSTS = 32
_PEM = serialization.Encoding.PEM
_ISSUER = x509.Name.from_rfc4514_string("CN=Hutch sandbox authority")
_SUBJECT = x509.Name.from_rfc4514_string("CN=Hutch package mirror")
_SIGNS_CERTIFICATES = x509.KeyUsage(
    False, False, False, False, False, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False
)


class Authority:
    """A certificate authority whose key is only in this process's memory. `certificate` is its PEM text.

    `key_hash` names its public key, as Chromium's --ignore-certificate-errors-spki-list takes it.
    """

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(
            _ISSUER, self._key, x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES
        ).decode()
        public = self._key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.key_hash = base64.b64encode(hashlib.sha256(public).digest()).decode()
        self._context = lru_cache(_KEPT_HOSTS)(self._new_context)

    def accept(self, client: Connection, host: str, received: bytes) -> TlsConnection:
        """Answer as `host`. `received` is what has been read from the client already."""
        return TlsConnection(client, self._context(host), received=received)

    def _new_context(self, host: str) -> ssl.SSLContext:
        key, address = ec.generate_private_key(ec.SECP256R1()), literal(host)
        name = x509.DNSName(host) if address is None else x509.IPAddress(address)
        password = secrets.token_hex().encode()
        encryption = serialization.BestAvailableEncryption(password)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # `ssl` loads a key only from a file, so the file is encrypted.
        with tempfile.NamedTemporaryFile() as file:
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
            file.write(self._sign(_SUBJECT, key, x509.SubjectAlternativeName([name])))
            file.write(self.certificate.encode())  # Chromium looks for `key_hash` in the chain that it is sent.
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        now, margin = datetime.now(UTC), timedelta(days=365)  # The clock of an engine's virtual machine may be wrong.
        builder = (
            x509.CertificateBuilder(_ISSUER, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - margin)
            .not_valid_after(now + margin)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
