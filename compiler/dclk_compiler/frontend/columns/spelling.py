"""Cells as a condition would write them, for statements' texts and for messages."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

_LONGEST = 60  # characters that are shown of a text


def spell_cells(cells: pa.Array) -> pa.Array:
    """Those of a `TypedColumn`."""
    if cells.type == pa.float64():
        with suppress(pa.ArrowInvalid):  # whole numbers with a gap among them are often floats
            cells = cells.cast(pa.int64())
    try:
        texts = cells.cast(pa.large_string())
    except pa.ArrowInvalid:  # a time zone that the system does not know
        texts = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.large_string())
    if pa.types.is_timestamp(cells.type):
        texts = pc.replace_substring_regex(texts, r"( 00:00:00(\.0+)?$|\.0+\b)", "")
    elif pa.types.is_large_string(cells.type):
        texts = pc.utf8_slice_codeunits(texts, 0, _LONGEST)
        texts = pc.replace_substring_regex(texts, r'(["\\])', r"\\\1")
        texts = pc.replace_substring_regex(texts, r"\p{Cc}", " ")
    else:
        return texts
    quote = text_scalar('"')
    return pc.binary_join_element_wise(quote, texts, quote, text_scalar(""))


def text_scalar(text: str) -> pa.Scalar:
    return pa.scalar(text.encode(errors="replace").decode(), pa.large_string())
