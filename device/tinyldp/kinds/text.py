"""A string that nobody listed in advance."""

from tinyldp.input import Input
from tinyldp.metric import Metric


def encode(metric: Metric, value: object) -> Input:
    """The first `max_bytes` of the value's UTF-8, padded with zeros. None and NaN are missing.

    The kernel drops a last character that this cuts in two.
    """
    text = _utf8(value)
    kept = b"" if text is None else text[: metric.length]
    return Input(missing=text is None, data=kept + bytes(metric.length - len(kept)))


def _utf8(value: object) -> "bytes | None":
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, (bytes, bytearray)):
        return bytes(value)
    try:
        return str(value).encode("utf-8", "replace")
    except ValueError:  # An integer too long to print.
        return None
