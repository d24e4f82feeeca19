"""Prints the settings of an AWS profile as JSON. The engine runs this as a program, and again when its keys expire.

A process of its own needs no GIL, so keys are renewed whatever the training loop is doing.
"""

from __future__ import annotations

import configparser
import json
import os
import sys

_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_FOR_BOTOCORE = ("role_arn", "credential_process", "sso_session", "sso_start_url", "login_session")


def named() -> str | None:
    return os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or None


def files() -> list[str]:
    """The file of settings, and that of keys."""
    usual = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
    return [os.path.expanduser(os.environ.get(name) or path) for name, path in usual.items()]


def _written(profile: str) -> dict[str, str] | None:
    found = None
    for path, sections in zip(files(), [[f"profile {profile}", profile], [profile]], strict=True):
        parser = configparser.RawConfigParser(strict=False)
        parser.read(path, encoding="utf-8-sig")
        for section in filter(parser.has_section, sections):
            found = (found or {}) | dict(parser[section])
    return found


def _from_botocore(profile: str) -> dict[str, str]:
    import botocore.session

    credentials = botocore.session.Session(profile=profile).get_credentials()
    told = dict(zip(_KEYS, credentials.get_frozen_credentials(), strict=False))
    expiry = getattr(credentials, "_expiry_time", None)
    return told | ({"expires": str(expiry.timestamp())} if expiry else {})


def _read(profile: str | None) -> dict[str, str | None]:
    written = _written(profile or "default")
    if written is None:
        return {"error": f"there is no profile {profile!r}"} if profile else {}
    needs_botocore = any(name in written for name in _FOR_BOTOCORE)
    keys = _from_botocore(profile or "default") if needs_botocore else {name: written.get(name) for name in _KEYS}
    return {"aws_region": written.get("region"), "aws_endpoint": written.get("endpoint_url"), **keys}


def main() -> None:
    try:
        told = _read(sys.argv[1] if len(sys.argv) > 1 else named())
    except ImportError:
        told = {"error": "a profile with a role, a program or single sign-on needs botocore: install it"}
    except Exception as error:  # Its text may quote a key.
        told = {"error": f'{type(error).__name__}; "aws sts get-caller-identity" says more'}
    print(json.dumps({name: value for name, value in told.items() if value}))


if __name__ == "__main__":
    main()
