import shutil
import subprocess

import pytest

from fake_ray import ray  # noqa: F401


@pytest.fixture
def tls_variables(tmp_path):
    """A function that returns Ray's variables for TLS on loopback, with a new self-signed certificate."""

    def make(name="ray"):
        key, certificate = (str(tmp_path / f"{name}.{kind}") for kind in ("key", "crt"))
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} -addext"
        names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
        command = ["openssl", *request.split(), names, "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        files = {"SERVER_CERT": certificate, "SERVER_KEY": key, "CA_CERT": certificate}
        return {"RAY_USE_TLS": "1"} | {f"RAY_TLS_{kind}": path for kind, path in files.items()}

    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    return make
