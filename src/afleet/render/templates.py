"""Render the Jinja templates of a fleet repo: the files that end in `.j2`."""

import functools
import json
import re
import shlex
import traceback
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.sandbox import SandboxedEnvironment

from afleet.render.variables import SpelledBoolean, TemplateVariables
from afleet.repo import formats
from afleet.repo.schema import format_suggestion

EMPTY_ADVICE = 'Give it a value, or use `| default("")`. In YAML, an unquoted # starts a comment.'


class EmptyValueError(Exception):
    """A template prints a variable whose YAML key has no value."""


class _EmptyVariable(jinja2.StrictUndefined):
    """A variable whose YAML key has no value. It is undefined, except that a condition can test it."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        return other is None

    def __ne__(self, other: object) -> bool:  # type: ignore[override]
        return other is not None

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(None)


class _Variables(dict[str, object]):
    """A map of variables that omits the empty ones, and returns `_EmptyVariable` for them."""

    _empty_names: frozenset[str] = frozenset()

    def __missing__(self, name: str) -> _EmptyVariable:
        if name not in self._empty_names:
            raise KeyError(name)
        return _EmptyVariable(f'the var "{name}" is empty', exc=EmptyValueError)  # type: ignore[arg-type]


class _Environment(SandboxedEnvironment):
    def getattr(self, obj: object, attribute: str) -> object:
        # A variable named `keys` or `items` takes precedence over the dict method.
        if isinstance(obj, _Variables) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def _wrap_variables(value: object) -> object:
    if isinstance(value, dict):
        wrapped = _Variables(
            {name: _wrap_variables(item) for name, item in value.items() if item is not None}
        )
        wrapped._empty_names = frozenset(value.keys() - wrapped.keys())
        return wrapped
    return list(map(_wrap_variables, value)) if isinstance(value, list) else value


def _reject_none[T](value: T | None) -> T:
    if value is None:
        raise EmptyValueError("a value that it prints is empty")
    return value


def _restore_booleans(value: object) -> object:
    if isinstance(value, dict):
        return {name: _restore_booleans(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_restore_booleans, value))
    return bool(value) if isinstance(value, SpelledBoolean) else value


def _reject_json_value(value: object) -> NoReturn:
    raise TypeError(f"{value} has no JSON form")  # formatting an undefined value raises its own error


def _dump_json(value: object, **options: Any) -> str:
    return json.dumps(_restore_booleans(value), default=_reject_json_value, **options)


_ENVIRONMENT = _Environment(
    undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_reject_none
)
_ENVIRONMENT.policies["json.dumps_function"] = _dump_json
_ENVIRONMENT.filters["quote"] = lambda value: shlex.quote(str(_reject_none(value)))
_ENVIRONMENT.tests.update(
    none=lambda value: value is None or isinstance(value, _EmptyVariable),
    true=lambda value: _restore_booleans(value) is True,
    false=lambda value: _restore_booleans(value) is False,
    boolean=lambda value: isinstance(value, bool | SpelledBoolean),
    sameas=lambda value, other: value is other or _restore_booleans(value) is other,
)


class CompiledTemplate(NamedTuple):
    template: jinja2.Template
    names: list[str]  # every identifier that can refer to a variable


@functools.cache
def compile_template(data: bytes) -> CompiledTemplate:
    """Compile the template `data`, or raise `ParseError`."""
    try:
        syntax_tree = _ENVIRONMENT.parse(formats.decode_text(data))
        names = sorted({node.name for node in syntax_tree.find_all(nodes.Name)})
        return CompiledTemplate(_ENVIRONMENT.from_string(syntax_tree), names)
    except jinja2.TemplateSyntaxError as error:
        raise formats.ParseError(f"not a valid template: {error.message}", error.lineno) from None


def render_template(data: bytes, variables: TemplateVariables) -> bytes:
    """Render the template `data`, or raise `ParseError`. The template gets a copy of the mutable `vars`."""
    template = compile_template(data).template
    try:
        return template.render(variables, vars=_wrap_variables(variables.get("vars", {}))).encode()
    except Exception as error:  # a template can raise any exception
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
        raise formats.ParseError(
            _format_render_error(error, variables), lines[-1] if lines else None
        ) from None


def _format_render_error(error: Exception, variables: TemplateVariables) -> str:
    message = re.sub(
        r"'(dict|[\w.]+_Variables) object' has no attribute", "there is no value for", str(error)
    )
    message += f' on machine "{variables["machine"]}".'
    if isinstance(error, EmptyValueError):
        message += " " + EMPTY_ADVICE
    elif isinstance(error, jinja2.UndefinedError):
        name = str(error).split("'")[-2] if "'" in str(error) else ""
        known_names = [*variables, *(f"vars.{key}" for key in variables["vars"])]
        message += format_suggestion(name, known_names) or f" Templates can use {', '.join(known_names)}."
    return message
