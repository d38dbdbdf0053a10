"""Tell the files in which people keep keys, so that they stay out of an agent's sandbox."""

import re
from pathlib import Path

# Matched against the end of a path, in any case. A folder takes everything in it along.
_NAMES = [
    r"\.env([._-][^/]*)?|[^/]*\.env|\.envrc|\.flaskenv|\.dev\.vars(\.[^/]*)?|\.direnv",
    r"[._]netrc|\.npmrc|\.yarnrc\.yml|\.pypirc|\.git-credentials|\.pgpass|\.my\.cnf",
    r"\.htpasswd|\.vault-token",
    r"\.ssh|\.gnupg|\.aws|\.azure|\.kube|kubeconfig|\.docker/config\.json|\.dockercfg",
    r"\.s3cfg|\.boto",
    r"\.config/(gcloud|gh)|\.cargo/credentials(\.toml)?|\.gem/credentials|\.terraformrc",
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?",
    r"[^/]*\.(p12|pfx|jks|keystore|ppk|kdbx|tfstate|tfstate\.backup|tfvars)",
    r"master\.key|[^/]*\.env\.(local|dev|development|staging|prod|production)",
    r"\.secrets?|\.?(secrets?|credentials)(\.\w+)?\.(json|ya?ml|toml|ini|txt)",
    r"client_secret[^/]*\.json|token\.json",
]
_NAME = re.compile(rf"(^|/)({'|'.join(_NAMES)})(/|$)", re.IGNORECASE)
_TEMPLATE = re.compile(r"[._-](example|sample|template|dist)(\.\w+)?$", re.IGNORECASE)
_MAY_HOLD_A_KEY = {".pem", ".key", ".p8", ".asc", ".json", ""}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")


def holds_credentials(folder: Path, name: str) -> bool:
    """Whether the file at the path `name` inside the folder seems to hold credentials."""
    if _NAME.search(name) and not _TEMPLATE.search(name):
        return True
    file = folder / name
    if file.suffix.lower() not in _MAY_HOLD_A_KEY or file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as opened:
        return bool(_PRIVATE_KEY.search(opened.read(8192)))
