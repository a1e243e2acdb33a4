"""What to say of a file that no format recognises."""

from __future__ import annotations

from collections.abc import Sequence

from deteval._io.format import Source, get_format, json_keys
from deteval._io.options import SourceOptions
from deteval._io.parsers.text_files import quoted, usual_rows
from deteval._utils.errors import InputError, short_repr, suggest

_LONGEST_PLAIN_ROW = 7  # a class of two words, a box and a score


def refuse_if_foreign(
    source: Source, options: SourceOptions, candidates: Sequence[str], fallback: str, code: str
) -> None:
    """Replace the `fallback` format's error, of this `code`, if the source is not of its kind."""
    fields = {name: get_format(name).fields.split() for name in candidates}
    fields = {name: listed for name, listed in fields.items() if listed}
    if source.kind == "json" and source.keys and code not in ("too-deep", "encoding", "file"):
        _refuse_json(source, options, fields, fallback)
    elif source.kind == "txt" and code == "malformed-row":
        sample = source.load(usual_rows)
        if (width := int(sample.width[0])) > _LONGEST_PLAIN_ROW:
            name = min(fields, key=lambda name: abs(len(fields[name]) - width))
            seen = f"Most lines have {width} fields, as in {quoted(sample, 0)}."
            raise _unknown(source, options, seen, name, f"a line is: {' '.join(fields[name])}")


def _refuse_json(
    source: Source, options: SourceOptions, fields: dict[str, list[str]], fallback: str
) -> None:
    shared = {
        name: len(source.keys.intersection(map(str.lower, listed)))
        for name, listed in fields.items()
    }
    name = max(fields, key=lambda name: (shared[name], name == fallback, -len(fields[name])))
    if name == fallback and source.keys.intersection(fields[name]) - {"score", "bbox"}:
        return
    seen = f"Its keys are {short_repr(json_keys(source.sample))}."
    name = name if shared[name] else fallback
    raise _unknown(source, options, seen, name, f"the keys are {', '.join(fields[name])}")


def _unknown(source: Source, options: SourceOptions, seen: str, name: str, form: str) -> InputError:
    message = (
        f"{source.name} is in no format that is known. {seen} The nearest is {name}, where {form}. "
    )
    advice = suggest("If it is that, {} says what is amiss.", options.hint("format", name))
    columns = "image, class, xmin, ymin, xmax, ymax" + (", score" if options.is_detections else "")
    otherwise = f" If not, save it as a CSV file with the columns {columns}."
    return InputError(message + advice + otherwise, "unknown-format")
