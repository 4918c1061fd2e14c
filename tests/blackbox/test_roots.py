"""Which origins' certificates the proxy trusts: those that OpenSSL would, given the same roots."""

import ssl

import pytest
from pki import NAMES, Certificate
from servers import Origin
from world import need

TRUSTED, UNTRUSTED = "200", "502 upstream-tls"


def verdict(world, roots, *chain):
    """For an origin that sends this chain, its own certificate first."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    sent = "".join(link.pem for link in chain) + chain[0].private
    context.load_cert_chain(world.write("../chain.pem", sent))
    world.serve("docs.example.test:443", Origin(context))
    world.write("../roots.pem", roots)
    return world.verdict("https://docs.example.test/")


def leaf_of(issuer):
    return Certificate("origin", 1, issuer, is_ca=False, hosts=NAMES)


@pytest.fixture(params=["system", "ca_files"])
def world(request, world):
    path = str(world.folder / "roots.pem")
    world.upstream["ca_files"] = [path] if request.param == "ca_files" else []
    if request.param == "system":
        world.env["SSL_CERT_FILE"] = path
    return world


def test_a_root_is_found_among_others_and_only_by_its_key(world):
    root, namesake, other = (Certificate(name, 1) for name in ("root", "root", "other"))
    roots = f"# A comment\n{other.both}{namesake.pem}"
    assert verdict(world, roots + root.pem, leaf_of(root)) == TRUSTED
    assert verdict(world, roots, leaf_of(root)) == UNTRUSTED
    assert verdict(world, roots, leaf_of(root), root) == UNTRUSTED


def test_an_intermediate_comes_from_the_origin_or_from_the_file(world):
    root = Certificate("root", 1)
    middle = Certificate("middle", 1, root)
    assert verdict(world, root.pem, leaf_of(middle), middle) == TRUSTED
    assert verdict(world, root.pem + middle.pem, leaf_of(middle)) == TRUSTED
    assert verdict(world, root.pem, leaf_of(middle)) == UNTRUSTED


def marked(world, root, flag):
    need("openssl")
    return world.execute(["openssl", "x509", "-trustout", flag, "serverAuth"], root.pem).stdout


def test_a_root_that_is_marked_as_distrusted_stays_so(world):
    root = Certificate("root", 1)
    assert verdict(world, marked(world, root, "-addtrust"), leaf_of(root)) == TRUSTED
    assert verdict(world, marked(world, root, "-addreject"), leaf_of(root)) == UNTRUSTED


def test_the_file_decides_on_the_root_of_an_intermediate_in_the_systems_folder(world):
    need("openssl")
    root = Certificate("root", 1)
    middle = Certificate("middle", 1, root)
    folder = world.write("../certs/middle.pem", middle.pem).parent
    world.env["SSL_CERT_DIR"] = str(folder)
    world.execute(["openssl", "rehash", folder])
    assert verdict(world, root.pem, leaf_of(middle)) == TRUSTED
    world.write(folder / "root.pem", root.pem)
    world.execute(["openssl", "rehash", folder])
    assert verdict(world, marked(world, root, "-addreject"), leaf_of(middle)) == UNTRUSTED


def test_a_root_of_the_first_version(world):
    need("openssl")
    root = Certificate("root", 1)
    world.write("key.pem", root.private)
    script = "openssl x509 -new -key key.pem -subj /CN=root -days 2"
    old = world.execute(["sh", "-c", script]).stdout
    assert verdict(world, old, leaf_of(root)) == TRUSTED


@pytest.mark.parametrize("body", ["not base64!", "MAMCAQE="])
def test_a_damaged_file_is_not_trusted_in_part(world, body):
    root = Certificate("root", 1)
    damaged = f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    assert verdict(world, root.pem + damaged, leaf_of(root)).startswith("502")
    assert verdict(world, root.pem, leaf_of(root)) == TRUSTED


def test_a_root_with_bytes_after_its_end_is_trusted(world):
    root = Certificate("root", 1)
    longer = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(root.pem) + b"more")
    assert verdict(world, longer, leaf_of(root)) == TRUSTED


def test_a_root_whose_dates_are_damaged_is_not_trusted(world):
    root = Certificate("root", 1)
    der = ssl.PEM_cert_to_DER_cert(root.pem)
    two_dates = b"\x30\x1e\x17\x0d"
    assert two_dates in der
    damaged = ssl.DER_cert_to_PEM_cert(der.replace(two_dates, b"\x30\x1e\x04\x0d", 1))
    assert verdict(world, damaged, leaf_of(root)) == UNTRUSTED
    assert verdict(world, ssl.DER_cert_to_PEM_cert(der), leaf_of(root)) == TRUSTED
