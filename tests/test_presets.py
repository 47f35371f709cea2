"""The shipped models' scores on real test scenes."""

import pytest

import keras_in2i
import train_epfl
import train_sentinel2
from keras_in2i import Dataset, evaluate


def test_epfl_beats_copying_grey(data, epfl):
    _, test = train_epfl.read_scenes(data / "epfl")
    scores = evaluate(epfl, test, size=256)
    assert scores["baseline"]["psnr"] == pytest.approx(28.43, abs=0.02)
    for name, value in {"psnr": 30.54, "ciede2000": 5.57, "colourfulness": 0.77}.items():
        assert scores["model"][name] == pytest.approx(value, abs=0.02)
    assert evaluate(epfl, test.subset(sources=["grey"]), size=256)["model"]["psnr"] > 29


def test_sentinel2_beats_histogram_matching(data):
    scores = evaluate("sentinel2", train_sentinel2.read_scenes(data)[1])
    assert (scores["model"]["psnr"], scores["baseline"]["psnr"]) == pytest.approx(
        (26.92, 25.59), abs=0.02
    )


@pytest.mark.parametrize(("sensor", "error"), [("thermal", 3.81), ("depth", 3.78), ("nir", 5.34)])
def test_registration_presets_hold_their_errors(data, sensor, error):
    folder = data / "registration" / sensor
    pairs = Dataset({"moving": folder / "moving"}, {"fixed": folder / "fixed"})
    scores = evaluate(
        keras_in2i.load_pretrained(f"rgb-{sensor}"), pairs, landmarks=folder / "landmarks"
    )
    assert scores["model"]["mean_error"] == pytest.approx(error, abs=0.05)
    assert scores["model"]["folded_share"] == 0
