import os

import pytest

from rigs.errors import DeviceTimeout
from rigs.person import PersonAtTerminal


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_prompt_takes_an_answer_but_does_not_wait_for_ever(monkeypatch):
    keyboard, terminal = os.openpty()
    with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "wb", buffering=0) as keys:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write(b"Yes\n")
        assert PersonAtTerminal().confirm("Did it turn?", "turned")
        monkeypatch.setattr("rigs.person.PATIENCE_S", 0.1)
        with pytest.raises(DeviceTimeout, match="Nobody answered"):
            PersonAtTerminal().confirm("Did it turn?", "turned")
