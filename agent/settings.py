"""Settings: flags override the environment, which overrides `.env`. If none names a model, the saved one is used."""

import difflib
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from dotenv.parser import parse_stream
from platformdirs import user_cache_path, user_data_path
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ByteSize,
    Field,
    Json,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from agent.core.errors import UsageError
from agent.core.language import Language, language_of
from agent.core.spec import Spec
from agent.core.wording import N_, _
from agent.models.endpoint import OPENAI_URL, Endpoint, Prices
from agent.store.folder import enclosing_run, replace_file
from agent.store.textfile import read_text
from sandbox import Index, Limits, Options, Registry, SettingError, host_proxies, users_index, with_npmrc

_CHAT = ("openai_base_url", "openai_api_base")
# Each key, the settings that can name its address (the first one that is set counts), and the address without them.
_ADDRESSES = {
    "openai_api_key": (_CHAT, OPENAI_URL),
    "openai_custom_headers": (_CHAT, OPENAI_URL),
    "openai_org_id": (_CHAT, OPENAI_URL),
    "openai_project_id": (_CHAT, OPENAI_URL),
    "embedding_api_key": (("embedding_base_url", *_CHAT), OPENAI_URL),
    "vision_api_key": (("vision_base_url", *_CHAT), OPENAI_URL),
    "search_api_key": (("search_url", "search_service"), ""),
    "npm_token": (("hutch_npm_registry",), ""),
    "pypi_token": (("pypi_index",), ""),
}
_UNSET = N_("the default")
_PLACES = (N_("the program"), N_("the environment"), ".env")
_SAVED = N_("the model form of `hutch ui`")
_MODEL = ("model_name", "openai_base_url", "openai_api_key")


def _merge(places: Mapping[str, Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and where each came from. An earlier place wins, but a key goes only to the address set with it."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for place, found in reversed(list(places.items())):
        values |= found
        origins |= dict.fromkeys(found, place)
    for key, (names, default) in _ADDRESSES.items():
        if not values.get(key):
            continue
        address = _address(values, names, default)
        offers = [place for place, found in places.items() if found.get(key)]
        if place := next((place for place in offers if _address(places[place], names, default) == address), ""):
            values[key], origins[key] = places[place][key], place
        else:
            where = origins[next(name for name in names if name in values)]
            del values[key]
            origins[key] = _(
                "nowhere: the one in {place} was not set with the address in {other}",
                place=_(offers[0]),
                other=_(where),
            )
    return values, origins


def _address(values: Mapping[str, Any], names: tuple[str, ...], default: str) -> str:
    return next((f"{values[name]}".strip().rstrip("/") for name in names if values.get(name)), default)


_DOTENV_LIMIT = 1 << 20
_FULL_NAMES = ("HUTCH_", "OPENAI_", "MODEL_NAME", "NPM_CONFIG_REGISTRY")
_PER_MODEL = ("price_input", "price_output", "price_cached", "context_window")
_PUBLIC = (
    *("api", "temperature", "extra_body", "context_window", "tester", "tester_model"),
    *("runtime", "memory", "cpus", "processes", "disk", "files", "command_timeout"),
)

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
# As for Docker, 4g and 4GB are 4 GiB.
Size = Annotated[ByteSize, BeforeValidator(lambda value: re.sub(r"(?i)([kmgt])b?\s*$", r"\1ib", f"{value}"))]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Settings(BaseSettings):
    """Each field's docstring is its line in docs/commands.md: run `make docs` after a change."""

    model_config = SettingsConfigDict(
        env_prefix="HUTCH_",
        env_file_encoding="utf-8-sig",
        extra="ignore",
        allow_inf_nan=False,
        str_strip_whitespace=True,
    )

    openai_api_key: SecretStr | None = Field(None, validation_alias="openai_api_key")
    """The model's key. A local server needs none."""
    openai_base_url: str | None = Field(None, validation_alias="openai_base_url", repr=False)
    """The address of the model's API. Without it, OpenAI's."""
    openai_api_base: str | None = Field(None, validation_alias="openai_api_base", repr=False)
    """Other programs' name for the address. It is read only so that a key meant for it never goes to OpenAI."""
    openai_custom_headers: SecretStr | None = Field(None, validation_alias="openai_custom_headers")
    """Headers for model requests, one `Name: value` on each line."""
    openai_org_id: str | None = Field(None, validation_alias="openai_org_id")
    """Sent as the header `OpenAI-Organization`."""
    openai_project_id: str | None = Field(None, validation_alias="openai_project_id")
    """Sent as the header `OpenAI-Project`."""
    model_name: str | None = Field(None, validation_alias="model_name")
    """The model, which must be able to call tools."""
    api: Annotated[Literal["auto", "chat", "responses"], Lowercase] = "auto"
    """`chat`, `responses`, or `auto`: Chat Completions until the endpoint asks for Responses."""
    temperature: Annotated[Annotated[float, Field(ge=0, le=2)] | Literal["provider"], Lowercase] = 0
    """From 0 to 2. `provider` sends none."""
    extra_body: Json[dict[str, Any]] | None = Field(None, repr=False)
    """JSON that is added to each request, and stored with each result."""
    model_timeout: Positive = 600
    """Seconds for one request to the model, reading included."""
    retry_for: NonNegative = 180
    """Seconds to keep retrying after a request's first failure."""
    context_window: Annotated[int, Field(ge=2000)] | None = None
    """The model's window in tokens, in place of the listed one."""
    price_input: NonNegative | None = None
    """USD per million input tokens of `MODEL_NAME`, in place of the listed price."""
    price_output: NonNegative | None = None
    """The same for output tokens. Set both or neither."""
    price_cached: NonNegative | None = None
    """The same for cached input tokens."""

    vision_model: str | None = None
    """A second model, which describes pictures if the first reads only text."""
    vision_base_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(None, repr=False)
    """Its address, if that is not `OPENAI_BASE_URL`."""
    vision_api_key: SecretStr | None = None
    """Its key. `OPENAI_API_KEY` never goes to another address."""
    vision_price_input: NonNegative | None = None
    """Its USD per million input tokens."""
    vision_price_output: NonNegative | None = None
    """The same for output tokens. Set both or neither."""
    embedding_model: str | None = None
    """A model at an `/embeddings` endpoint, to search by meaning as well as by keywords."""
    embedding_base_url: str | None = Field(None, repr=False)
    """Its address, if that is not `OPENAI_BASE_URL`."""
    embedding_api_key: SecretStr | None = None
    """Its key."""
    search_service: Annotated[Literal["searxng", "bocha", "tavily"] | None, Lowercase] = None
    """The service for `--web`: `searxng`, `bocha` or `tavily`."""
    search_url: Annotated[str, Field(pattern=r"^https?://[^\s?#]+$")] | None = Field(None, repr=False)
    """Its address. `searxng` needs one."""
    search_api_key: SecretStr | None = None
    """Its key. `bocha` and `tavily` need one."""
    language: Annotated[Language | None, BeforeValidator(lambda value: language_of(value) or value)] = None
    """`en` or `zh`. Without it, the language is chosen for you."""
    tester: bool = True
    """`false` leaves the tester out."""
    tester_model: str | None = None
    """Another model for the tester, at the same endpoint."""
    roles: Location | None = None
    """A TOML file that changes the roles of `--team` and the tester."""
    data_dir: Location = Field(default_factory=lambda: user_data_path("hutch"))
    """Holds notes, the saved model, the prompt's history and some runs of `check` and `mcp`."""

    image: str | None = None
    """Your own image for the sandbox, built `FROM hutch:latest`."""
    runtime: str | None = None
    """A container runtime, such as gVisor's `runsc`."""
    memory: Annotated[Size, Field(ge=64 << 20)] = ByteSize(Limits.memory)
    """A sandbox's memory. It has no swap."""
    cpus: Annotated[float, Field(ge=0.01)] = Limits.cpus
    """A sandbox's cores."""
    processes: Annotated[int, Field(ge=16)] = Limits.processes
    """A sandbox's processes, threads included."""
    disk: Annotated[Size, Field(ge=1 << 20)] = ByteSize(Limits.disk)
    """A sandbox's disk space: the workspace, the temporary folders and the databases together."""
    files: Annotated[int, Field(ge=100)] = Limits.files
    """The number of files in those places."""
    command_timeout: Positive = 300
    """Seconds for a command whose call names no timeout."""

    npm_registry: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(
        None, validation_alias=AliasChoices("hutch_npm_registry", "npm_config_registry"), repr=False
    )
    """The npm registry's URL. Without it, `NPM_CONFIG_REGISTRY`, then `~/.npmrc`, then npm's default."""
    npm_token: SecretStr | None = None
    """Its bearer token, in place of a login in the URL."""
    pypi_index: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(None, repr=False)
    """The Python index's URL, which usually ends in `/simple`. Without it, that of your uv or pip."""
    pypi_token: SecretStr | None = None
    """Sent as the password of that URL's user, or of `__token__`."""
    conda_channel: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(None, repr=False)
    """A mirror of conda-forge, from which programs such as the databases come."""
    debian_mirror: str | None = Field(None, repr=False)
    """A Debian mirror for the image's build. Security updates come from that URL with `-security` added."""
    cache_dir: Location = Field(default_factory=lambda: user_cache_path("hutch"))
    """Holds packages and search indexes. You can delete it between runs."""
    cache_size: Annotated[Size, Field(ge=1 << 20)] = ByteSize(Registry.cache_bytes)
    """The size of the package cache. When it is full, the least recently used 20% is deleted."""

    origins: dict[str, str] = Field({}, exclude=True, repr=False)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        found = init_settings(), cls._variables_in(env_settings), cls._variables_in(dotenv_settings)
        values, origins = _merge(dict(zip(_PLACES, found, strict=True)))
        return (InitSettingsSource(settings_cls, values | {"origins": origins}),)

    @classmethod
    def _variables_in(cls, source: PydanticBaseSettingsSource) -> dict[str, str]:
        """Every setting is plain text. Calling the source would inspect each field's type for each line of .env."""
        assert isinstance(source, EnvSettingsSource)
        found = {}
        for name, field in cls.model_fields.items():
            alias = field.validation_alias
            keys = list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [str(alias or name)]
            if value := next(filter(None, (source.env_vars.get(_variable(key).lower()) for key in keys)), None):
                found[keys[0]] = value
        return found

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if (self.price_input is None) != (self.price_output is None):
            raise ValueError(_("set both HUTCH_PRICE_INPUT and HUTCH_PRICE_OUTPUT, or neither"))
        if (self.vision_price_input is None) != (self.vision_price_output is None):
            raise ValueError(_("set both HUTCH_VISION_PRICE_INPUT and HUTCH_VISION_PRICE_OUTPUT, or neither"))
        if self.npm_token and not self.npm_registry:
            raise ValueError(_("HUTCH_NPM_TOKEN needs HUTCH_NPM_REGISTRY, so that it goes to no other registry"))
        if self.pypi_token and not self.pypi_index:
            raise ValueError(_("HUTCH_PYPI_TOKEN needs HUTCH_PYPI_INDEX, so that it goes to no other index"))
        return self

    @classmethod
    def load(cls, *, with_dotenv: bool = True) -> Self:
        """Read the environment and the current folder's `.env`, unless a task could have written that."""
        settings = cls._read(with_dotenv)
        names_a_model = settings.model_name or settings.openai_base_url or settings.openai_api_base
        if names_a_model or not settings.saved_model.is_file():
            return settings
        try:
            saved = json.loads(read_text(settings.saved_model, _DOTENV_LIMIT))
            name, base_url, key = (str(saved[field]) for field in _MODEL)
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                _("{path} is damaged. Delete it, and connect the model again.", path=settings.saved_model)
            ) from None
        return settings.with_model(name, base_url, key)

    @classmethod
    def _read(cls, with_dotenv: bool) -> Self:
        dotenv = Path(".env") if with_dotenv and not enclosing_run(Path.cwd()) and Path(".env").is_file() else None
        _refuse_unknown([*os.environ, *(_names_in(dotenv) if dotenv else ())], cls.model_fields.keys() - {"origins"})
        try:
            return cls(_env_file=dotenv)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            if not first["loc"]:
                raise UsageError(_("Bad setting: {problem}", problem=f"{problem}.")) from None
            name = _variable(str(first["loc"][0]))
            raise UsageError(_("Bad setting {name}: {problem}.", name=name, problem=problem)) from None

    @property
    def saved_model(self) -> Path:
        """It lies outside every project, so that no commit or copy takes the key along."""
        return self.data_dir / "model.json"

    def with_model(self, name: str, base_url: str, key: str) -> Self:
        """These settings with the model of the page's form. What was set with another address is dropped."""
        values = dict(zip(_MODEL, (name, base_url, SecretStr(key) if key else None), strict=True))
        changed = self.for_model(name).model_copy(update=values)
        moved = {
            secret: None
            for secret, (names, default) in _ADDRESSES.items()
            if secret not in values and _address(dict(self), names, default) != _address(dict(changed), names, default)
        }
        origins = {it: place for it, place in self.origins.items() if it not in (*moved, *values)}
        origins |= {it: _SAVED for it, value in values.items() if value}
        return changed.model_copy(update=moved | {"origins": origins})

    def save_model(self) -> None:
        values = (self.model_name, self.openai_base_url, self.endpoint().key)
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(self.saved_model, json.dumps(dict(zip(_MODEL, values, strict=True))), mode=0o600)

    def origin(self, name: str) -> str:
        """Where a setting such as OPENAI_API_KEY came from, in words that can follow "from"."""
        name = name.lower().removeprefix("hutch_")
        return _(self.origins.get("hutch_npm_registry" if name.endswith("registry") else name, _UNSET))

    def endpoint(self) -> Endpoint:
        base_url = self._base_url()
        if not (self.model_name and (self.openai_api_key or self.openai_base_url)):  # A local server needs no key.
            raise UsageError(
                _(
                    "No model is configured. Connect one on the page of `hutch ui`, or set OPENAI_API_KEY, "
                    "OPENAI_BASE_URL and MODEL_NAME in the environment or in .env (see .env.example); {name} is "
                    "missing. To see Hutch work without a model, run `make demo`.",
                    name="OPENAI_API_KEY" if self.model_name else "MODEL_NAME",
                )
            )
        return Endpoint(
            model=self.model_name,
            base_url=base_url,
            api_key=self.openai_api_key.get_secret_value() if self.openai_api_key else "",
            api=self.api,
            temperature=None if self.temperature == "provider" else self.temperature,
            extra_body=self.extra_body or {},
            prices=_prices(self.price_input, self.price_output, self.price_cached),
            timeout=self.model_timeout,
            retry_for=self.retry_for,
            key_origin=self.key_origin("OPENAI_API_KEY"),
            from_form=self.origins.get("model_name") == _SAVED,
            default_temperature="temperature" not in self.model_fields_set,
            headers=self._headers(),
        )

    def embedding_endpoint(self) -> Endpoint | None:
        return self._second_endpoint("EMBEDDING", self.embedding_model, self.embedding_base_url, self.embedding_api_key)

    def vision_endpoint(self) -> Endpoint | None:
        endpoint = self._second_endpoint("VISION", self.vision_model, self.vision_base_url, self.vision_api_key)
        prices = _prices(self.vision_price_input, self.vision_price_output)
        api = "auto" if self.vision_base_url else self.api
        return endpoint and replace(endpoint, prices=prices, api=api, timeout=self.model_timeout, temperature=None)

    def _second_endpoint(self, kind: str, model: str | None, url: str | None, key: SecretStr | None) -> Endpoint | None:
        if not model:
            return None
        own = key or url  # The chat endpoint's key never goes to another address.
        key = key if own else self.openai_api_key
        return Endpoint(
            model=model,
            base_url=url or self._base_url(),
            api_key=key.get_secret_value() if key else "",
            retry_for=self.retry_for,
            key_origin=self.key_origin(f"HUTCH_{kind}_API_KEY" if own else "OPENAI_API_KEY"),
            headers={} if own else self._headers(),
        )

    def _headers(self) -> dict[str, str]:
        account = {"OpenAI-Organization": self.openai_org_id, "OpenAI-Project": self.openai_project_id}
        text = self.openai_custom_headers.get_secret_value() if self.openai_custom_headers else ""
        lines = (line.partition(":") for line in text.splitlines() if line.strip())
        custom = {name.strip(): value.strip() for name, __, value in lines}
        return {name: value for name, value in account.items() if value} | custom

    def _base_url(self) -> str | None:
        if self.openai_api_base and not self.openai_base_url:
            raise UsageError(
                _(
                    "OPENAI_API_BASE is set in {place}, but Hutch reads OPENAI_BASE_URL. "
                    "Set OPENAI_BASE_URL to the address of your model's API.",
                    place=self.origin("OPENAI_API_BASE"),
                )
            )
        return self.openai_base_url

    def key_origin(self, name: str) -> str:
        if name.lower().removeprefix("hutch_") not in self.origins:
            return _("{name} is not set.", name=name)
        return _("{name} came from {place}.", name=name, place=self.origin(name))

    def sandbox(self, spec: Spec | None = None) -> Options:
        offline = spec is not None and spec.offline
        token = self.npm_token and self.npm_token.get_secret_value()
        registry = Registry(self.npm_registry, token or None, offline, self.cache_dir / "npm", int(self.cache_size))
        origin = _("HUTCH_NPM_REGISTRY or NPM_CONFIG_REGISTRY in {place}", place=self.origin("HUTCH_NPM_REGISTRY"))
        registry = replace(registry, origin=origin, debian_mirror=self.debian_mirror, index=self._index())
        try:
            host_proxies()  # A bad one stops the command now, not an install within it.
            registry = with_npmrc(registry)
        except SettingError as error:
            raise UsageError(str(error)) from None
        return Options(
            limits=Limits(int(self.memory), self.cpus, self.processes, int(self.disk), self.files),
            registry=registry,
            env=spec.env if spec else {},
            allow_hosts=spec.allow_hosts if spec else (),
            image=self.image,
            runtime=self.runtime,
            conda_channel=self.conda_channel or Options.conda_channel,
        )

    def _index(self) -> Index:
        if not self.pypi_index:
            return users_index()
        token = self.pypi_token.get_secret_value() if self.pypi_token else None
        return Index(self.pypi_index, token, _("HUTCH_PYPI_INDEX in {place}", place=self.origin("HUTCH_PYPI_INDEX")))

    def for_model(self, name: str) -> Self:
        """These settings for another model, without the prices and context window that were set for MODEL_NAME."""
        cleared = dict.fromkeys(_PER_MODEL) if self.model_name not in (None, name) else {}
        return self.model_copy(update=cleared | {"model_name": name})

    def public(self) -> dict[str, Any]:
        """The settings that affect a result. They are stored with it."""
        return self.model_dump(mode="json", include=set(_PUBLIC))

    def shared(self) -> dict[str, Any]:
        """What a cluster's workers take from the batch. Key, endpoint, image and registry are their own."""
        unset = {"temperature"} - self.model_fields_set
        return {name: getattr(self, name) for name in (*_PUBLIC, *_PER_MODEL, "model_name") if name not in unset}

    def with_shared(self, shared: dict[str, Any]) -> Self:
        """A worker's settings for a batch. A temperature that the batch left at its default stays a default."""
        merged = self.model_copy(update={"temperature": type(self).model_fields["temperature"].default} | shared)
        merged.model_fields_set.difference_update({"temperature"} - shared.keys())
        return merged


def _prices(input: float | None, output: float | None, cached: float | None = None) -> Prices | None:
    return None if input is None or output is None else Prices(input, output, cached)


def _variable(field: str) -> str:
    name = field.upper()
    return name if name.startswith(_FULL_NAMES) else f"HUTCH_{name}"


def _names_in(dotenv: Path) -> list[str]:
    names = []
    for line in parse_stream(io.StringIO(read_text(dotenv, _DOTENV_LIMIT))):
        if line.error or (line.key and line.value is None):
            raise UsageError(_("Line {number} of .env is not of the form NAME=value.", number=line.original.line))
        names.append(line.key or "")
    return names


def _refuse_unknown(names: list[str], fields: Iterable[str]) -> None:
    """A misspelt limit would otherwise be silently ignored."""
    known = [_variable(field) for field in fields]
    for name in map(str.upper, names):
        if name.startswith("HUTCH_") and name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise UsageError(_("Unknown setting {name}. Did you mean {nearest}?", name=name, nearest=nearest))
