"""Turns what parse returns into Arrow arrays whose types go together from part to part."""

from collections.abc import Callable, Iterable

import pyarrow as pa
from pyarrow import types

from headrace._errors import UsageError
from headrace._rows import Row

UNSTORABLE = (TypeError, ValueError, OverflowError, pa.ArrowException)

_FAMILIES: tuple[Callable[[pa.DataType], bool], ...] = (
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_timestamp,
    types.is_date,
    types.is_time,
    types.is_duration,
    lambda kind: types.is_string(kind) or types.is_large_string(kind),
    lambda kind: types.is_binary(kind) or types.is_large_binary(kind),
)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _merged(pinned: pa.DataType, found: pa.DataType, path: str, widen: bool) -> pa.DataType:
    """The type that holds both. Only what is null or absent in `pinned` changes, and with `widen` its integers."""
    if pinned == found or types.is_null(found):
        return pinned
    if types.is_null(pinned):
        return found
    if types.is_struct(pinned) and types.is_struct(found):
        fields = {field.name: field.type for field in pinned}
        for field in found:
            inner = f"{path}.{field.name}" if path else field.name
            fields[field.name] = _merged(fields.get(field.name, pa.null()), field.type, inner, widen)
        return pa.struct(fields)
    if _is_list(pinned) and _is_list(found):
        item = _merged(pinned.value_type, found.value_type, f"{path}[]", widen)
        if item == pinned.value_type:
            return pinned
        if types.is_list(pinned):
            return pa.list_(item)
    if types.is_floating(pinned) and types.is_integer(found):
        return pinned
    if widen and types.is_integer(pinned) and types.is_floating(found):
        return pa.float64()
    if any(family(pinned) and family(found) for family in _FAMILIES):
        return pinned
    raise TypeError(f"{path} is {found} here, but {pinned} in earlier rows")


class InferredColumns:
    """The first typed value of a column, or of a member, pins its type."""

    def __init__(self, stored: pa.Schema, widen: Callable[[pa.Schema], bool], first_part: int) -> None:
        self._pinned = pa.struct(list(stored))
        self._widen = widen
        self._left_in_first_part = first_part if set(stored.names) <= {"id", "error"} else 0

    def convert(self, records: list[Row]) -> pa.StructArray:
        """Raises one of UNSTORABLE, having pinned nothing, unless all of them can be stored."""
        array = pa.array(records)
        try:
            merged = _merged(self._pinned, array.type, "", widen=False)
        except TypeError:
            # JSON often has a 1 before its first 0.5.
            if self._left_in_first_part <= 0:
                raise
            merged = _merged(self._pinned, array.type, "", widen=True)
            pa.array(records, merged)
            if not self._widen(pa.schema(list(merged))):
                raise
        if any(merged.field(field.name).type != field.type for field in array.type):
            array = pa.array(records, merged)
        self._pinned = merged
        self._left_in_first_part -= len(records)
        return array


def _check_declared(values: Iterable[object], kind: pa.DataType, path: str) -> None:
    """Refuses what pyarrow would drop without a word: members that are not declared, and fractions of integers."""
    if types.is_integer(kind):
        if any(isinstance(value, float) and not value.is_integer() for value in values):
            raise ValueError(f"{path} has a fraction, but the schema says {kind}")
    elif _is_list(kind):
        items = (item for value in values if isinstance(value, list | tuple) for item in value)
        _check_declared(items, kind.value_type, f"{path}[]")
    elif types.is_struct(kind):
        structs = [value for value in values if isinstance(value, dict)]
        prefix = f"{path}." if path else ""
        if unknown := set().union(*structs) - {field.name for field in kind}:
            raise ValueError(f"the schema has no {', '.join(sorted(f'{prefix}{name}' for name in unknown))}")
        for field in kind:
            _check_declared([value.get(field.name) for value in structs], field.type, prefix + field.name)


class DeclaredColumns:
    def __init__(self, schema: pa.Schema) -> None:
        if not isinstance(schema, pa.Schema):
            raise UsageError(f"schema must be a pyarrow.Schema, not a {type(schema).__name__}.")
        if any(schema.names.count(name) != 1 or schema.field(name).type != pa.string() for name in ("id", "error")):
            raise UsageError('schema must have the columns ("id", pyarrow.string()) and ("error", pyarrow.string()).')
        if strict := [field.name for field in schema if not field.nullable and field.name != "id"]:
            raise UsageError(f"schema must let {', '.join(strict)} be null, as error rows have them.")
        self._type = pa.struct(list(schema))

    def convert(self, records: list[Row]) -> pa.StructArray:
        _check_declared(records, self._type, "")
        return pa.array(records, self._type)
