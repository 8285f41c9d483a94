"""A private certificate authority, whose only job is to vouch for the site's broker."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

# A device with no clock battery wakes up in 1970, and must still reach its broker.
_VALID_FROM = datetime(1970, 1, 1, tzinfo=timezone.utc)
_AUTHORITY_LIFE = timedelta(days=30 * 365)
_BROKER_LIFE = timedelta(days=10 * 365)
_AUTHORITY = x509.Name.from_rfc4514_string("CN=Gramscope site")
_BROKER = x509.Name.from_rfc4514_string("CN=Gramscope broker")


class Identity(NamedTuple):
    """Both as PEM."""

    certificate: str
    key: str


def make_authority() -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=True,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    draft = (
        _draft(_AUTHORITY, key, _AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return _signed(draft, key, by=key)


def make_broker_identity(authority: Identity, hosts: Sequence[str]) -> Identity:
    signer = serialization.load_pem_private_key(authority.key.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft(_BROKER, key, _BROKER_LIFE)
    for extension in (
        x509.SubjectAlternativeName(map(_name, hosts)),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, critical=False)
    return _signed(draft, key, by=signer)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    public, until = key.public_key(), datetime.now(timezone.utc) + life
    return x509.CertificateBuilder(
        _AUTHORITY, subject, public, x509.random_serial_number(), _VALID_FROM, until
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _signed(
    draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, by: ec.EllipticCurvePrivateKey
) -> Identity:
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return Identity(
        draft.sign(by, hashes.SHA256()).public_bytes(pem).decode(),
        key.private_bytes(pem, form, serialization.NoEncryption()).decode(),
    )
