"""Builds the configuration from its sources: flags beat the environment, which beats the file."""

import configparser
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import inspect as schema

from reame.config.settings import Config
from reame.errors import UserError
from reame.text.decoding import read_text

_BOOLEANS = configparser.ConfigParser.BOOLEAN_STATES


class Setting(NamedTuple):
    """One key of the configuration, as the schema describes it."""

    section: str
    key: str
    annotation: object
    default: object

    @property
    def variable(self) -> str:
        return f"REAME_{self.section}_{self.key}".upper()

    @property
    def value_type(self) -> schema.Type:
        """The type of a value that is set."""
        info = schema.type_info(self.annotation)
        assert isinstance(info, schema.Metadata)
        return info.type.types[0] if isinstance(info.type, schema.UnionType) else info.type

    @property
    def expectation(self) -> str:
        match self.value_type:
            case schema.BoolType():
                return "true or false"
            case schema.LiteralType(values=values):
                return "one of " + ", ".join(map(str, values))
            case schema.IntType(ge=low, le=high):
                bounded = high is not None and high < 2**31 - 1
                return f"a whole number from {low}" + (f" to {high}" if bounded else " up")
            case schema.FloatType(ge=least, le=most):
                return f"a number from {least} to {most}"
            case schema.VarTupleType():
                return "a comma-separated list"
            case _:
                return "text"


SETTINGS = {
    f"{section.name}.{key.name}": Setting(section.name, key.name, key.type, key.default)
    for section in msgspec.structs.fields(Config)
    for key in msgspec.structs.fields(section.type)
}
_SECTIONS = {setting.section for setting in SETTINGS.values()}


class _Assignment(NamedTuple):
    setting: Setting
    text: str
    origin: str


def load_config(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """`flags` maps "section.key" to the value given on the command line, or to None."""
    assignments = [*(_from_file(file) if file else ()), *_from_environment()]
    assignments += [
        _Assignment(SETTINGS[name], str(value), f"{name} on the command line")
        for name, value in (flags or {}).items()
        if value is not None
    ]
    sections: dict[str, dict[str, object]] = {section: {} for section in _SECTIONS}
    for assignment in assignments:
        if assignment.text:
            sections[assignment.setting.section][assignment.setting.key] = _parse(assignment)
    return msgspec.convert(sections, Config)


def _parse(assignment: _Assignment) -> object:
    setting, text, origin = assignment
    value: object = text
    match setting.value_type:
        case schema.BoolType():
            value = _BOOLEANS.get(text.lower(), text)
        case schema.LiteralType():
            value = text.lower()
        case schema.VarTupleType():
            value = text.replace(",", " ").split()
        case schema.FloatType():
            value = text.replace(",", ".")
        case schema.StrType():
            return text
    try:
        return msgspec.convert(value, setting.annotation, strict=False)
    except msgspec.ValidationError:
        raise UserError(f"{origin} must be {setting.expectation}, not {text!r}") from None


def _from_file(path: Path) -> Iterator[_Assignment]:
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=(";", "#"), default_section="\0"
    )
    # configparser takes an indented line as more of the value above it. No value here spans lines.
    lines = [line.strip() for line in read_text(path, "config file").splitlines()]
    try:
        parser.read_file(lines, source=path.name)
    except configparser.MissingSectionHeaderError as error:
        raise UserError(f"{path}, line {error.lineno}: put a [section] line above it") from None
    except configparser.ParsingError as error:
        raise UserError(f"{path}, line {error.errors[0][0]}: write it as key = value") from None
    except configparser.Error as error:
        raise UserError(f"{path}: {error}") from None
    for title in parser.sections():
        section = title.strip().lower()
        if section not in _SECTIONS:
            raise UserError(f"{path}: unknown section [{title}]{_hint(section, _SECTIONS)}")
        for key, text in parser.items(title):
            name = f"{section}.{key}"
            if name not in SETTINGS:
                raise UserError(f"{path}: unknown key {key!r} in [{title}]{_key_hint(name)}")
            yield _Assignment(SETTINGS[name], _unquoted(text), f"{path}: [{section}] {key}")


def _from_environment() -> Iterator[_Assignment]:
    by_variable = {setting.variable: setting for setting in SETTINGS.values()}
    prefixes = tuple(f"REAME_{section.upper()}_" for section in _SECTIONS)
    for variable, text in os.environ.items():
        if variable in by_variable:
            yield _Assignment(by_variable[variable], text.strip(), variable)
        elif variable.startswith(prefixes):
            raise UserError(f"unknown setting {variable}{_hint(variable, by_variable)}")


def _unquoted(text: str) -> str:
    quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if quoted else text


def _key_hint(name: str) -> str:
    key = name.partition(".")[2]
    homes = [f"[{setting.section}]" for setting in SETTINGS.values() if setting.key == key]
    return f"; it belongs in {' or '.join(homes)}" if homes else _hint(name, SETTINGS)


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else "; see docs/configuration.md"
