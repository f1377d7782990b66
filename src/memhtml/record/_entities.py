"""Entity names: ``type:name``."""

import unicodedata

from memhtml.record._text import flatten


def is_well_formed_entity(value: str) -> bool:
    """Whether both sides of the first colon are non-empty, NFC, lower case and flattened."""
    kind, _, name = value.partition(":")
    return all(side and side == flatten(unicodedata.normalize("NFC", side).lower()) for side in (kind, name))
