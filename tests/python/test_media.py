"""PNG, JPEG and WAV files as inputs of `ingot run`, and models that are named on the hub."""

import io
import wave

import huggingface_hub.constants
import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

import ingot
from isolated import PROGRAM
from outside import run
from small_models import check_dense, dense, identities, rows

RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def seen(tmp_path):
    """What an input of some shape gets from a file's bytes, or the message that refuses them."""

    def read(data, shape, element_type=onnx.TensorProto.FLOAT, status=0):
        onnx.save(identities(["x"], ["y"], element_type, shape), tmp_path / "model.onnx")
        (tmp_path / "file").write_bytes(data)
        options = ("--device", "cpu", "--input", tmp_path / "file", "--output-dir", tmp_path)
        printed = run(PROGRAM, "run", tmp_path / "model.onnx", *options, status=status)
        return printed if status else np.load(tmp_path / "y.npy")

    return read


def saved(image, form, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def recorded(samples, width=2):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((samples.shape[1], width, 16000, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    return file.getvalue()


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        (("n", 3, "h", "w"), RGB.transpose(2, 0, 1)[None]),
        ((1, "h", "w", 3), RGB[None]),
        ((3, "h", "w"), RGB.transpose(2, 0, 1)),
        (("h", "w", 3), RGB),
        (("n", "c", 5, 7), RGB.transpose(2, 0, 1)[None]),
        ((1, "h", "w", 4), np.dstack([RGB, np.full((5, 7), 255)])[None]),
    ],
)
def test_a_picture_takes_the_inputs_axes(seen, shape, wanted):
    np.testing.assert_array_equal(seen(saved(RGB, "png"), shape), wanted)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_every_kind_of_png_gives_its_colours(seen, mode):
    image = Image.fromarray(RGB).convert(mode)
    np.testing.assert_array_equal(seen(saved(image, "png"), (1, "h", "w", 3))[0], image.convert("RGB"))


def test_grey_pictures(seen):
    deep = GREY * np.uint16(257) - np.uint16(1) * (GREY > 0)
    np.testing.assert_array_equal(seen(saved(deep, "png"), (1, 1, "h", "w"))[0, 0], deep)
    np.testing.assert_array_equal(seen(saved(np.dstack([GREY] * 3), "png"), ("h", "w")), GREY)


@pytest.mark.parametrize("form", ["jpeg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_upright(seen, form, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    data = saved(RGB, form, exif=exif, quality=95, subsampling=0, progressive=orientation > 4)
    wanted = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    np.testing.assert_allclose(seen(data, (1, "h", "w", 3))[0], wanted, atol=1)


@pytest.mark.parametrize(
    ("data", "shape", "words"),
    [
        (saved(RGB, "png"), (1, 1, "h", "w"), "expected a grey picture"),
        (saved(np.dstack([RGB, GREY]), "png"), (1, 3, "h", "w"), "found transparency"),
        (saved(RGB, "png")[:-30], (1, 3, "h", "w"), "cut short"),
        (saved(RGB, "jpeg")[:-9], (1, 3, "h", "w"), "Premature end"),
        (saved(Image.fromarray(RGB).convert("CMYK"), "jpeg"), (1, 3, "h", "w"), "found CMYK"),
        (saved(RGB, "png"), (1, 3, 224, 224), "found 1x3x5x7"),
        (saved(RGB, "png"), ("n",), "an image needs an input of 2 to 5 axes"),
        (recorded(np.zeros((9, 1), np.int16))[:20], ("n",), "expected a WAV file"),
        (recorded(np.zeros((9, 1), np.int16)), (1, 1, 1, "n"), "sound needs an input"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_do_not_suit(seen, data, shape, words):
    assert words in seen(data, shape, status=1)


def test_sound(seen):
    stereo = np.random.default_rng(0).integers(-32768, 32768, (50, 2), np.int16)
    real = stereo / np.float32(32768)
    np.testing.assert_array_equal(seen(recorded(stereo[:, :1]), ("n",)), real[:, 0])
    np.testing.assert_array_equal(seen(recorded(stereo), ("batch", "n")), real.mean(1)[None])
    np.testing.assert_array_equal(seen(recorded(stereo), (1, 2, "n")), real.T[None])
    np.testing.assert_array_equal(seen(recorded(stereo), (1, "n", 1)), real.mean(1)[None, :, None])
    np.testing.assert_array_equal(seen(recorded(stereo), ("n", 2), onnx.TensorProto.INT16), stereo)
    np.testing.assert_array_equal(seen(recorded(np.uint8([[0], [128], [192]]), 1), (1, "n")), [[-1, 0, 0.5]])


def test_pictures_are_samples_too(tmp_path):
    onnx.save(identities(["x"], ["y"], shape=(1, 3, "h", "w")), tmp_path / "model.onnx")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.JPG").write_bytes(saved(RGB, "jpeg"))
    run(PROGRAM, "build", tmp_path / "model.onnx", "-o", tmp_path / "e", "--samples", tmp_path / "photos")
    assert ingot.load(tmp_path / "e").describe()["plans"][0]["inputs"]["x"]["opt"] == [1, 3, 5, 7]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A cache of the hub that holds one model, and no network."""
    repository, commit = tmp_path / "hub/models--owner--name", "0" * 40
    for folder in ("refs", f"snapshots/{commit}/onnx"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    path = repository / f"snapshots/{commit}/onnx/model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    for name, value in {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": True}.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(huggingface_hub.constants, name, value)


def test_a_model_by_its_name_on_the_hub(hub, monkeypatch):
    asked, download = [], huggingface_hub.hf_hub_download
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *a, **k: asked.append(a[1]) or download(*a, **k))
    check_dense(ingot.build("hf://owner/name/onnx/model.onnx", device="cpu").run({"x": rows(2)}), rows(2))
    assert asked == ["onnx/model.onnx", "onnx/weights.bin"]
    assert "negated" in run(PROGRAM, "inspect", "hf://owner/name@main/onnx/model.onnx")


@pytest.mark.parametrize(
    ("name", "words"),
    [("hf://owner/name", "expected hf://OWNER/NAME/FILE"), ("hf://owner/name/no.onnx", "cannot fetch")],
)
def test_a_name_that_is_not_on_the_hub(hub, name, words):
    with pytest.raises(ingot.Error, match=words):
        ingot.build(name)
    assert f"error: {words}" in run(PROGRAM, "inspect", name, status=1)
