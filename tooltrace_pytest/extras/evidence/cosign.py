"""Signing and verifying with the cosign program. There is no cryptography of ours."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tooltrace_pytest.api.errors import ToolTraceError, UsageError
from tooltrace_pytest.extras.evidence.untrusted import safe_line
from tooltrace_pytest.host.processes import run_program

SIGNATURE_SUFFIX = ".sigstore.json"
MAX_SIGNATURE_BYTES = 2**20
_SECONDS = 180
_OFFLINE = ("--use-signing-config=false", "--tlog-upload=false")


class SignerError(ToolTraceError):
    """cosign is absent, or refused."""


@dataclass(frozen=True)
class ExpectedSigner:
    """The expected signer: a public key's holder, or an identity that an issuer vouches for."""

    key: Path | None = None
    identity: str | None = None
    issuer: str | None = None

    def __post_init__(self) -> None:
        if bool(self.identity) != bool(self.issuer) or bool(self.key) == bool(self.identity):
            raise UsageError("say who should have signed: give either --key, or --identity and --issuer")
        if self.key:
            require_key(self.key)

    def __str__(self) -> str:
        return f"the key {self.key}" if self.key else f"{self.identity} at {self.issuer}"

    def flags(self) -> list[str]:
        if self.key:  # The key is the proof, so no log is asked.
            return [f"--key={self.key.absolute()}", "--insecure-ignore-tlog=true"]
        return [f"--certificate-identity={self.identity}", f"--certificate-oidc-issuer={self.issuer}"]


def require_key(key: Path) -> None:
    if not key.is_file():
        raise UsageError(f"there is no key file {key}; `cosign generate-key-pair` makes one")


def signature_beside(path: Path) -> Path:
    return path.with_name(path.name + SIGNATURE_SUFFIX)


@dataclass(frozen=True)
class Cosign:
    """Runs cosign on temporary copies, so that it sees the bytes that we checked and no untrusted file name."""

    program: str = "cosign"

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.program) is not None

    def sign(self, content: bytes, key: Path, *, upload: bool = False) -> bytes:
        return self._run(["sign-blob", "--yes", f"--key={key.absolute()}", *(() if upload else _OFFLINE)], content, b"")

    def verify(self, content: bytes, signature: bytes, signer: ExpectedSigner) -> None:
        """Raises `SignerError` unless the signature is theirs, and of this content."""
        self._run(["verify-blob", *signer.flags()], content, signature)

    def _run(self, arguments: list[str], content: bytes, signature: bytes) -> bytes:
        if not self.is_installed:
            raise SignerError(f"{self.program} is not installed")
        # cosign takes any flag from a COSIGN_* variable, such as another key or a log to upload to.
        environment = {k: v for k, v in os.environ.items() if k == "COSIGN_PASSWORD" or not k.startswith("COSIGN_")}
        with tempfile.TemporaryDirectory() as folder:
            blob, stored = Path(folder, "content"), Path(folder, "signature")
            blob.write_bytes(content)
            stored.write_bytes(signature)
            command = [self.program, *arguments, f"--bundle={stored}", str(blob)]
            try:
                done = run_program(command, env=environment, timeout=_SECONDS)
            except (OSError, subprocess.TimeoutExpired) as error:
                raise SignerError(f"{self.program} did not finish: {type(error).__name__}") from None
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise SignerError(safe_line(f"{self.program}: {said.removeprefix('error during command execution: ')}"))
            return stored.read_bytes()
