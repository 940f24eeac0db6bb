import pytest

from memoryd.model.decoding import NotText, decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_bom_chooses_the_encoding_and_is_dropped(encoding):
    assert decode("\ufeffcafé\n".encode(encoding)) == "café\n"


@pytest.mark.parametrize("bom", [b"", b"\xef\xbb\xbf"])
def test_a_stray_byte_is_named_by_its_line(bom):
    with pytest.raises(NotText) as raised:
        decode(bom + b"one\n\xe9\n")
    assert raised.value.line == 2
