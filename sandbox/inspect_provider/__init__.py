"""The sandbox as a provider for Inspect. Only `environment` imports Inspect, which loads it by entry point."""

import os
from dataclasses import asdict
from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError, field_validator

from sandbox.egress.rules import HostRule
from sandbox.mirror import Index, Registry
from sandbox.mirror.user_settings import users_index, with_npmrc
from sandbox.options import Limits, Options
from sandbox.outbound import host_proxies


class HutchConfig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    limits: Limits = Limits()
    allow_hosts: tuple[str, ...] = ()

    @field_validator("limits")
    @classmethod
    def _positive(cls, limits: Limits) -> Limits:
        for name, value in asdict(limits).items():
            if value <= 0:  # Docker would take it for no limit.
                raise ValueError(f"{name} must be above 0")
        return limits

    @field_validator("allow_hosts")
    @classmethod
    def _hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            HostRule.parse(host)
        return hosts


def options_from(config: BaseModel | str | None) -> Options:
    """`config` is None, the task's own object, or the path of a YAML file."""
    host_proxies()  # A bad one fails the task, not an install within it.
    if config is None:
        config = HutchConfig()
    if isinstance(config, str):
        config = _read(config)
    if not isinstance(config, HutchConfig):
        raise ValueError(f"The hutch sandbox takes a HutchConfig or a YAML file's path, not a {type(config).__name__}.")
    variables = {name.upper(): value.strip() for name, value in os.environ.items() if value.strip()}
    return Options(
        limits=config.limits,
        allow_hosts=config.allow_hosts,
        registry=_registry(variables),
        conda_channel=variables.get("HUTCH_CONDA_CHANNEL", Options.conda_channel),
    )


def _registry(variables: dict[str, str]) -> Registry:
    url = variables.get("HUTCH_NPM_REGISTRY") or variables.get("NPM_CONFIG_REGISTRY")
    if "HUTCH_NPM_TOKEN" in variables and not url:
        raise ValueError("HUTCH_NPM_TOKEN needs HUTCH_NPM_REGISTRY, so that it goes to no other registry.")
    own_index = variables.get("HUTCH_PYPI_INDEX")
    index = Index(own_index, variables.get("HUTCH_PYPI_TOKEN")) if own_index else users_index()
    debian_mirror = variables.get("HUTCH_DEBIAN_MIRROR")
    return with_npmrc(Registry(url, variables.get("HUTCH_NPM_TOKEN"), debian_mirror=debian_mirror, index=index))


def _read(path: str) -> HutchConfig:
    try:
        with Path(path).open("rb") as file:
            return HutchConfig.model_validate(yaml.safe_load(file) or {})
    except ValidationError as error:
        cause = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg']}" for e in error.errors())
    except (OSError, yaml.YAMLError) as error:
        cause = str(error)
    raise ValueError(f"The hutch sandbox can't use {path} ({cause}). Give it YAML with `limits` and `allow_hosts`.")
