"""All settings in one value: flags over PAEF_* variables over one YAML file."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from hashlib import blake2b
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import yaml
from pydantic import Field, SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, InitSettingsSource, SettingsConfigDict
from pydantic_settings.exceptions import SettingsError

from otel_paef.api.settings import ApiSettings
from otel_paef.common.errors import InputError
from otel_paef.config.rule_places import anchor_rule_files, keys_of, place_of, rule_keys_beside
from otel_paef.content.settings import ContentSettings
from otel_paef.gate.settings import GateSettings
from otel_paef.judge.settings import JudgeSettings
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.prices import PriceSettings
from otel_paef.replay.settings import ReplaySettings
from otel_paef.risk.settings import RiskSettings
from otel_paef.rules.own.declaration import RuleError
from otel_paef.sidecar.settings import ServeSettings, WebhookSettings
from otel_paef.store.settings import HistorySettings, Location
from otel_paef.verdicts.settings import EvaluationSettings

_QUOTED_VALUE = re.compile(r" '[^']{4,}'")
_TYPE_LABEL = re.compile(r"str|\w*\[.*\]")
"""What pydantic puts among a setting's keys to say which of several types it tried."""
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_(HOST|PORT(_\w+)?)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)",
    re.IGNORECASE,
)
"""The start of each `NAME=value` that Kubernetes gives a pod for a Service, such as one named paef-serve."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PAEF_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    hash_key: SecretStr | None = Field(default=None, min_length=16)
    """A secret of 16 characters or more. It keys the hashes that are stored in place of content. Give
    replicas the same one. Without it `serve` keeps a random key in its data folder, and other commands
    draw a new one each time."""
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    risk: RiskSettings = Field(default_factory=RiskSettings)
    measures: MeasureSettings = Field(default_factory=MeasureSettings)
    history: HistorySettings = Field(default_factory=HistorySettings)
    content: ContentSettings = Field(default_factory=ContentSettings)
    prices: PriceSettings = Field(default_factory=PriceSettings)
    webhooks: WebhookSettings = Field(default_factory=WebhookSettings)
    api: ApiSettings = Field(default_factory=ApiSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    replay: ReplaySettings = Field(default_factory=ReplaySettings)

    @property
    def history_location(self) -> Location:
        return self.history.url or self.serve.data_dir

    @property
    def history_name(self) -> str:
        """What a page calls the history. A URL may hold a password."""
        return "the shared history" if self.history.url else str(self.serve.data_dir)

    def key(self) -> bytes | None:
        """`hash_key` as `keyed_hash` takes it."""
        if self.hash_key is None:
            return None
        return blake2b(os.fsencode(self.hash_key.get_secret_value()), digest_size=32).digest()


def load_settings(config: Path | None = None, **flags: Mapping[str, Any]) -> Settings:
    """Reads and checks all settings. Flags come by section. One that is None was not given."""
    from_file = _read_file(config) if config else {}
    given = {
        section: {name: value for name, value in values.items() if value is not None}
        for section, values in flags.items()
    }

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
            return sources["init_settings"], _Variables(cls), InitSettingsSource(cls, from_file)

    try:
        layered = Layered(**{section: values for section, values in given.items() if values})  # type: ignore[arg-type]
    except ValidationError as error:
        faults = (place_of(keys_of(each), config) + _explain(each) for each in error.errors())
        raise InputError("; ".join(dict.fromkeys(faults))) from None
    except RuleError as error:  # in an installed package's rules, which load even with no settings
        raise InputError(str(error)) from None
    except SettingsError as error:
        raise InputError(f"a PAEF_* variable cannot be read: {error}") from None
    return Settings.model_construct(**dict(layered))


class _Variables(EnvSettingsSource):
    """Reads lists and maps inside a section as YAML, which takes `[a, b]` as well as JSON."""

    def explode_env_vars(self, field_name: str, field: Any, env_vars: Any) -> dict[str, Any]:
        own = {name: value for name, value in env_vars.items() if not _SERVICE_LINK.match(f"{name}={value}")}
        values = super().explode_env_vars(field_name, field, own)
        types = get_type_hints(field.annotation) if is_dataclass(field.annotation) else {}
        for name, value in values.items():
            shape = get_origin(types.get(name))
            if isinstance(value, str) and (shape in (tuple, dict) or is_dataclass(types.get(name))):
                bare_list = shape is tuple and not value.lstrip().startswith("[")
                source = f"PAEF_{field_name}_{name}".upper()
                values[name] = value.replace(",", " ").split() if bare_list else _parse(value, source)
        return values


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would let a second `judge:` replace the first without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, source: str) -> Any:
    # The parser's own message quotes the line, which may hold a key.
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = _QUOTED_VALUE.sub("", error.problem or "")
        raise InputError(f"{source}{line}: not valid YAML ({problem})") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{source}: not valid YAML in UTF-8") from None


def _read_file(path: Path) -> dict[str, Any]:
    document = _parse(path.read_bytes(), str(path))
    if not isinstance(document, dict | None):
        raise InputError(f"{path}: expected sections such as `evaluation:` at the top level")
    anchor_rule_files(document or {}, path.parent)
    return _without_blanks(document or {})


def _without_blanks(mapping: dict[Any, Any], section: str = "") -> dict[str, Any]:
    """The settings without those that are None.

    A section or setting whose lines are all commented out reads as None, and keeps its default.
    """
    known = {*Settings.model_fields, *_setting_names()}
    return {
        str(name): _without_blanks(value, f"{name}.") if not section and isinstance(value, dict) else value
        for name, value in mapping.items()
        if value is not None or f"{section}{name}" not in known
    }


def _explain(error: ErrorDetails) -> str:
    # With no space after its colon, a value becomes part of the name.
    path = [re.split("[:=]", str(part))[0] for part in keys_of(error) if not _TYPE_LABEL.fullmatch(str(part))]
    if "headers" in path[:-1]:  # A key that was typed with no name stands where the name should.
        name = ".".join(path[: path.index("headers") + 1])
        return f"setting {name}: expected `name: value` for each header"
    name = ".".join(path)
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        names = _setting_names()
        if name in names:
            return f"setting {name}: expected a colon and a space after the name"
        if siblings := rule_keys_beside(path):
            close = get_close_matches(path[-1], siblings, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(siblings)}"
            return f"unknown setting {name} ({hint})"
        beside = [known.partition(".")[2] for known in names if known.startswith(f"{path[0]}.")]
        close = [f"{path[0]}.{key}" for key in get_close_matches(path[-1], beside, n=1, cutoff=0.8)]
        close = close or [known for known in names if known.endswith(f".{path[-1]}")]
        close = close or get_close_matches(name, [*names, *Settings.model_fields], n=1)
        if (variable := "_".join(["PAEF", *path]).upper()) in os.environ:
            name += f", from {variable}"
        return f"unknown setting {name}" + (f" (did you mean {close[0]}?)" if close else "")
    if error["type"] == "dataclass_type" and rule_keys_beside(path):
        return f"setting {name}: expected its keys, as in `{{tool: NAME}}`"
    if error["type"] in ("dataclass_type", "dict_type"):
        return f"setting {name}: expected `name: value` lines under it"
    message = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    return f"setting {name}: {message}"


def _setting_names() -> list[str]:
    names = []
    for section, info in Settings.model_fields.items():
        if is_dataclass(info.annotation):
            names += [f"{section}.{field.name}" for field in fields(info.annotation)]
        else:
            names.append(section)
    return names
