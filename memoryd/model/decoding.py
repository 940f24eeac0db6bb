"""Text from a file that a person saved."""

import codecs


class NotText(ValueError):
    """Bytes that aren't text in the encoding that they claim."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


def decode(content: bytes) -> str:
    """UTF-8 with or without a BOM, or UTF-16 with one, as Windows writes it."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise NotText(error.object.count(b"\n", 0, error.start) + 1) from None
