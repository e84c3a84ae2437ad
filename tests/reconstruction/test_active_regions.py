from dataclasses import replace

import numpy as np
import pytest

from benchmarks.quality import scores_of, unseen_photos
from capture_app.reconstruction.flow_filter import active_regions
from capture_app.reconstruction.flow_filter.active_regions import ActiveRegions, boxes_around
from capture_app.reconstruction.flow_filter.event_slice import EventSlice
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events, Size
from drivers.sim.scene import Sprite, Stage, Sway, open_scene
from drivers.sim.sensor import SensorModel
from models.training.scenes import random_shot

SHAPE = (720, 1280)


def records(x, y, p):
    events = EventSlice(SHAPE, 0)
    events.add(Events(np.zeros(len(x), int), np.uint16(x), np.uint16(y), np.uint8(p)))
    return events.records


def noise(rng, count=6000):
    return rng.integers(SHAPE[1], size=count), rng.integers(SHAPE[0], size=count), rng.random(count) < 0.65


def test_noise_wakes_nothing_and_a_short_edge_does():
    rng, regions = np.random.default_rng(0), ActiveRegions(SHAPE)
    for frame in range(1, 13):
        assert regions.find(records(*noise(rng)), 33_000 * frame) == []
        regions.commit([], 33_000 * frame)
    edge = np.full(10, 700), np.arange(300, 310), np.ones(10)
    ((rows, columns),) = regions.find(records(*np.hstack([noise(rng), edge])), 430_000)
    assert rows.start <= 300 - 32 and rows.stop >= 310 + 32 and columns.start <= 700 - 32 < 700 + 32 <= columns.stop


def test_a_creeping_edge_is_found_from_its_scattered_events():
    regions, found = ActiveRegions(SHAPE), []
    for frame, y in enumerate([10, 14, 12, 16, 11, 15, 13], 1):
        found.append(bool(boxes := regions.find(records([50], [y], [1]), 33_000 * frame)))
        regions.commit(boxes, 33_000 * frame)
    assert found[-1] and not any(found[:4])


def test_the_whole_picture_is_made_twice_a_second_whatever_moves():
    assert ActiveRegions(SHAPE).find(records([], [], []), 500_000) is None


def test_boxes_cover_their_tiles_once():
    tiles = np.zeros((23, 40), bool)
    tiles[[2, 3, 4, 5, 6, 7, 8, 2, 22], [2, 3, 4, 5, 6, 7, 8, 9, 39]] = True
    covered = np.zeros(SHAPE, int)
    for box in boxes_around(tiles, SHAPE):
        covered[box] += 1
    assert covered.max() == 1 and covered[::32, ::32][tiles].all() and covered.mean() < 0.2


def test_leaving_out_what_stands_still_costs_no_quality(model, monkeypatch):
    size, rng, areas = Size(448, 320), np.random.default_rng(0), []
    backdrop = open_scene("demo", size).render(0).copy()
    thing = Sprite(
        backdrop[100:140, 200:240] * 1.5, np.ones((40, 40), np.float32), Sway((90, 80), (50, 30), (2, 3), (0, 1))
    )
    shot = random_shot(unseen_photos(), size, rng, hold=1.0)
    shot = replace(shot, scene=Stage(size, backdrop, [thing]), sensor=SensorModel())
    packets, step = list(shot.film(size, rng)), Networks.run

    def run(networks, graph, *inputs):
        areas.extend([4 * inputs[0][0].size] * (graph == "step"))
        return step(networks, graph, *inputs)

    monkeypatch.setattr(Networks, "run", run)
    sparse = scores_of(model, shot, packets, size)
    assert np.mean(areas) < 0.7 * size.pixels
    monkeypatch.setattr(active_regions, "_MAX_SHARE", 0)
    for mode, whole in scores_of(model, shot, packets, size).items():
        assert all(np.greater(sparse[mode][:2], np.subtract(whole[:2], 0.2))), (mode, sparse[mode], whole)


@pytest.mark.parametrize("from_us", [0, 50_000])
def test_a_slice_keeps_the_event_that_is_last_in_its_direction(from_us):
    events = EventSlice((2, 2), from_us)
    events.add(Events(np.array([10_300, 20_000, 40_000]), *np.zeros((2, 3), np.uint16), np.uint8([0, 1, 1])))
    assert events.records.view(np.int8)[0, :4].tolist() == ([1, 2, -1, 38] if from_us else [1, 2, 1, 39])
