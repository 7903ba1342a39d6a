"""The operator's configuration file, or the head's own identity, chosen by the OCI CLI's variables."""

import os
from pathlib import Path

from oci import config as configuration
from oci.auth import signers
from oci.signer import load_private_key_from_file

from gpupool.domain.errors import Unauthenticated, Unavailable
from gpupool.providers.oci.api import Clients
from gpupool.providers.oci.errors import LOG_IN

ON_A_MACHINE = {"OCI_CLI_AUTH": "instance_principal"}
"""Never guessed: away from OCI, asking for a machine's identity takes minutes to fail."""


def default_clients(region: str) -> Clients:
    if ON_A_MACHINE.items() <= os.environ.items():
        try:
            signer = signers.InstancePrincipalsSecurityTokenSigner()
        except Exception as error:  # What it raises is of no one family.
            raise Unavailable(
                f"this machine got no identity from OCI: {error}. If it is not in OCI, unset OCI_CLI_AUTH"
            ) from error
        return Clients({"region": region, "tenancy": signer.tenancy_id}, signer=signer)
    try:
        return _from_file(region)
    except Exception as error:
        raise Unauthenticated(f"no usable credentials for OCI: {error}. {LOG_IN}") from error


def _from_file(region: str) -> Clients:
    path = os.environ.get("OCI_CONFIG_FILE", configuration.DEFAULT_LOCATION)
    profile = os.environ.get("OCI_CLI_PROFILE", configuration.DEFAULT_PROFILE)
    config = configuration.from_file(path, profile) | {"region": region}
    if "security_token_file" not in config:
        return Clients(config)
    token = Path(config["security_token_file"]).expanduser().read_text().strip()
    key = load_private_key_from_file(config["key_file"], config.get("pass_phrase"))
    return Clients(config, signer=signers.SecurityTokenSigner(token, key))
