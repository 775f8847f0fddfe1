import sys
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.device import Bench
from rigs.errors import RigError
from rigs.rig_file import parse_rig, read_rig_file

GRBL = '[camera]\n[turntable]\ndriver = "grbl"\nport = "COM3"\n'


@pytest.mark.parametrize(
    "example", sorted((files("rigs") / "examples").iterdir()), ids=lambda path: path.name
)
def test_the_examples_are_valid(example):
    assert read_rig_file(example).backdrop.settings.host == "127.0.0.1"


def test_a_file_from_notepad_means_the_same(tmp_path):
    (tmp_path / "a").write_text(GRBL + '[[lights]]\ndriver = "pwm"')
    typed = '\ufeff[Camera]\r\nSource =\xa0"0"\r\n[TURNTABLE]\r\n'
    typed += 'driver = "GRBL "\r\nport = "COM3"\r\n[lights]\r\ndriver = "pwm"'
    (tmp_path / "b").write_bytes(typed.encode())
    clean, other = read_rig_file(tmp_path / "a"), read_rig_file(tmp_path / "b")
    assert other.turntable == clean.turntable
    assert (other.camera.settings.source, other.lamp_names) == (0, clean.lamp_names)


def test_paths_count_from_the_rig_file(tmp_path):
    (tmp_path / "rig").write_text(
        '[camera]\nsource = "clip.mp4"\n[backdrop]\ndriver = "screen"\nphotos = "fotos"'
    )
    rig = read_rig_file(tmp_path / "rig")
    assert rig.camera.settings.source == str(tmp_path / "clip.mp4")
    assert rig.backdrop.settings.photos == tmp_path / "fotos"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "`camera` is missing"),
        ("[camra]", "Did you mean `camera`"),
        (GRBL.replace("port", "prot"), r"in \[turntable\], `prot` is not a known key. Did you mean `port`"),
        (GRBL + "tilt = {max_dge = 3}", "Did you mean `max_deg`"),
        (GRBL + 'tilt = {axis = "x"}', "both be on axis X"),
        (GRBL + "gear_ratio = nan", "gear_ratio.*finite"),
        (GRBL + "speed_deg_s = 1e300", "speed_deg_s.*1000"),
        (GRBL + "gear_ratio = 1,5", "not valid TOML.*line 5"),
        (GRBL.replace("grbl", "gerbil"), "one of grbl, ciclop"),
        (GRBL + '[[lights]]\ndriver = "dmx"\nport = "COM3"\nchannels = [1]', "two devices have the port"),
        ('[camera]\n[[lights]]\ndriver = "dmx"\nport = "a"\nchannels = [1, [1]]', "listed twice"),
        ('setup = "top-down"\n' + GRBL, "top-down rig has no"),
        ("version = 2\n[hologram]", "version 2.*Upgrade"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep arrays"),
        pytest.param("a." * 1500 + "a = 1", "rig", id="deep keys"),
        pytest.param("#" * 300_000, "larger than", id="huge"),
        ("\udcff\udcfe[\0", "not UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    (tmp_path / "rig.toml").write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(RigError, match=message):
        read_rig_file(tmp_path / "rig.toml")


KEYS = st.sampled_from(
    ["port", "tilt", "axis", "channels", "fixed", "source", "photos", "keys", "outputs", "x"]
)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just("~nobody-has-this-name/x"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize(
    ("kind", "driver"),
    [("camera", "opencv"), ("turntable", "grbl"), ("lights", "dmx"), ("backdrop", "screen")],
)
@given(table=st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_table_is_read_or_refused_by_name(kind, driver, table):
    try:
        assert getattr(parse_rig({"camera": {}, kind: {"driver": driver} | table}), kind)
    except RigError as error:
        assert f"[{kind}]" in str(error)


def test_a_plug_in_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "relay-1.dist-info").mkdir()
    (tmp_path / "relay-1.dist-info/METADATA").write_text("Name: relay\nVersion: 1\n")
    (tmp_path / "relay-1.dist-info/entry_points.txt").write_text(
        "[bananarig.lights]\nrelay = my_relay:Relay\nbad = no:Such"
    )
    (tmp_path / "my_relay.py").write_text(
        "from bananarig.devices import Lights\n"
        "told = []\n"
        "class Relay(Lights):\n"
        "    class Settings(Lights.Settings):\n"
        "        pin: int\n"
        "    def _set(self, levels):\n"
        "        told.append((self.settings.pin, levels))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with (
        parse_rig({"camera": {}, "lights": [{"driver": "relay", "pin": 4}]}).lights[0].open(Bench()) as lights
    ):
        lights.set([1])
    assert sys.modules["my_relay"].told == [(4, (1,)), (4, (0,))]
    with pytest.raises(RigError, match="no:Such cannot be loaded"):
        parse_rig({"camera": {}, "lights": [{"driver": "bad"}]})
