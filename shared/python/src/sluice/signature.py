"""A function's parameters as a job's input, and its return value as the result."""

import inspect
from collections.abc import Callable
from typing import Any, NotRequired, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from sluice.errors import Permanent
from sluice.http import strict_json, to_json
from sluice.run import Run


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        hints, parameters = get_type_hints(function, include_extras=True), list(inspect.signature(function).parameters.values())
        first = parameters[0].name if parameters else ""
        self.takes_run = hints.get(first) is Run or first == "run" and first not in hints
        self._own = inspect.Signature(parameters[self.takes_run :])
        fields: dict[str, Any] = {}
        config = ConfigDict(extra="forbid")
        for name, parameter in self._own.parameters.items():
            if parameter.kind == parameter.VAR_KEYWORD:
                config["extra"] = "allow"
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise TypeError(f"{function.__name__}: a job's input is an object, so each parameter needs a keyword, and {name} has none")
            else:
                hint = hints.get(name, Any)
                fields[name] = hint if parameter.default is parameter.empty else NotRequired[hint]
        self._input: TypeAdapter[dict[str, Any]] = TypeAdapter(with_config(config)(TypedDict(function.__name__, fields)))  # type: ignore[operator]
        self._result: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))

    def input_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Names a caller's arguments. It raises the TypeError that the call itself would."""
        self._own.bind(*args, **kwargs)
        return dict(zip(self._own.parameters, args)) | kwargs

    def arguments_of(self, input: bytes, strict: bool | None = None) -> dict[str, Any]:
        try:
            return self._input.validate_json(input, strict=strict)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Permanent(f"{'.'.join(map(str, ('input', *fault['loc'])))}: {fault['msg']}", code="invalid_input") from None

    def read_result(self, result: Any) -> Any:
        return self._result.validate_json(to_json(result))

    def schema(self) -> dict[str, Any]:
        """Gives what Sluice can check at submit. The worker checks the rest."""
        schema: dict[str, Any] = self._input.json_schema()
        parts = schema.get("$defs", {})
        for name in [name for name in parts if name in _reached_from(parts[name], parts, set())]:
            parts[name] = {}  # Sluice refuses a schema that refers back to itself.
        _loosen(schema)
        return schema


def write_result(value: object) -> bytes:
    return strict_json(value, "the result", invalid="invalid_result", too_large="result_too_large")


def _inside(node: Any) -> list[Any]:
    return list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []


def _reached_from(node: Any, parts: dict[str, Any], reached: set[str]) -> set[str]:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str) and (name := node["$ref"].rpartition("/")[2]) not in reached:
        reached.add(name)
        _reached_from(parts.get(name), parts, reached)
    for inner in _inside(node):
        _reached_from(inner, parts, reached)
    return reached


def _loosen(node: Any) -> None:
    """Drops what Go judges otherwise than Python: patterns, multiples of fractions, and which of the loosened choices fit."""
    if isinstance(node, dict):
        for keyword in ("pattern", "multipleOf"):
            if not isinstance(node.get(keyword, {}), dict):  # Else it is a field of that name.
                del node[keyword]
        if isinstance(node.get("oneOf"), list):
            node["anyOf"] = node.pop("oneOf")
    for inner in _inside(node):
        _loosen(inner)
