import pytest

from acquisition.folders import file_name_for


@pytest.mark.parametrize(
    ("text", "name"),
    [("cone", "cone"), ("CON", "CON_"), ("aux.2", "aux_.2"), ("../a:b.", "_._a_b_"), ("café", "café")],
)
def test_a_name_becomes_one_that_windows_accepts_too(text, name):
    assert file_name_for(text) == name
