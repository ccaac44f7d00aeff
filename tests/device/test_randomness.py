import os
from itertools import count

import pytest

import tinyldp
from support.device import Device, output_of


def outputs(frames):
    return [output_of(frame) for frame in frames]


def predictable():
    """A source that passes the checks, yet gives the same bytes at every boot."""
    calls = count()
    return lambda size: bytes([next(calls)]) + bytes(range(size - 1))


def report_128(device, **options):
    client = device.boot(**options)
    for _ in range(128):
        client.report("door", True)
    client.flush()
    return device.frames[-128:]


def test_two_boots_of_one_image_differ(make_device):
    device = make_device("per_period = 20")
    image = device.path.read_bytes()
    first = report_128(device)
    device.path.write_bytes(image)
    assert outputs(report_128(device)) != outputs(first)


def test_the_stored_seed_covers_a_source_that_repeats_at_each_boot(make_device):
    device = make_device("per_period = 30")
    first, second = (report_128(device, entropy=predictable()) for _ in range(2))
    assert outputs(first) != outputs(second)
    assert len({frame[5:13] for frame in first + second}) == 256


def test_the_chip_id_parts_clones_with_a_predictable_source(make_device, monkeypatch):
    device = make_device("per_period = 20")
    image = device.path.read_bytes()
    runs = []
    for chip in (b"one", b"one", b"two"):
        device.path.write_bytes(image)
        monkeypatch.setattr(tinyldp.runtime.system, "chip_id", lambda chip=chip: chip)
        runs.append(outputs(report_128(device, entropy=predictable())))
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_share_the_budget_and_not_the_noise(make_device):
    device = make_device("per_period = 30")
    client = device.boot()
    client.report("door", True)
    for _ in range(2):
        if (child := os.fork()) == 0:
            try:
                for _ in range(128):
                    client.report("door", True)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    assert (client.flush(), client.remaining()) == (257, 4.3)
    assert outputs(device.frames[1:129]) != outputs(device.frames[129:])


def failing(size):
    raise OSError("no device")


@pytest.mark.parametrize(
    "source", [failing, bytes, lambda n: b"\xaa\x55" * 16, lambda n: os.urandom(8), lambda n: None]
)
def test_a_broken_source_is_an_error_and_costs_nothing(device, tmp_path, source):
    client = device.boot(entropy=source)
    with pytest.raises(tinyldp.EntropyError):
        client.report("door", True)
    assert (client.remaining(), client.pending()) == (1.0, 0)
    with pytest.raises(tinyldp.EntropyError):
        tinyldp.provision(device.plan, tmp_path / "other", entropy=source)
    assert not (tmp_path / "other").exists()


def test_a_source_stuck_on_random_looking_bytes_is_caught_across_restarts(device, tmp_path):
    stuck = os.urandom(32)
    device.boot(entropy=lambda size: stuck).report("door", True)
    with pytest.raises(tinyldp.EntropyError, match="twice"):
        device.boot(entropy=lambda size: stuck).report("door", True)
    with pytest.raises(tinyldp.EntropyError, match="twice"):
        tinyldp.provision(device.plan, tmp_path / "other", entropy=lambda size: stuck)


def test_each_unit_is_provisioned_apart(device, tmp_path):
    (tmp_path / "second").mkdir()
    assert Device(tmp_path / "second", device.plan).path.read_bytes() != device.path.read_bytes()
