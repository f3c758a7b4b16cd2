"""Partitions come out in order of time, however their messages arrive."""

import random

import pytest

pytest.importorskip("msgspec")

from koil._kafka.timeline import SECONDS_OF_PATIENCE, Lane, Letter, take_earliest


def letters_at(times, partition=0, is_label=False):
    return [
        Letter("topic", partition, offset, time, is_label, None, b"{}")
        for offset, time in enumerate(times)
    ]


def lane_of(times, *, is_label=False, is_caught_up=True):
    lane = Lane(is_label)
    lane.extend(letters_at(times, is_label=is_label), is_caught_up=is_caught_up)
    return lane


def times_taken(lanes, now=0.0):
    return [letter.timestamp for letter in take_earliest(lanes, 10**6, now)]


@pytest.mark.parametrize("seed", range(20))
def test_the_order_does_not_depend_on_how_messages_are_fetched(seed):
    rng = random.Random(seed)
    lanes = [Lane(holds_labels=number < 2) for number in range(5)]
    logs = [
        letters_at(sorted(rng.choices(range(60), k=rng.randrange(40))), n, n < 2)
        for n in range(5)
    ]
    expected = sorted(
        (letter for log in logs for letter in log),
        key=lambda letter: (letter.timestamp, letter.is_label, letter.partition),
    )
    taken = []
    while len(taken) < len(expected):
        number, size = rng.randrange(5), rng.randrange(1, 9)
        fetched, logs[number] = logs[number][:size], logs[number][size:]
        lanes[number].extend(fetched, is_caught_up=not logs[number])
        taken += take_earliest(lanes, rng.randrange(1, 3000), 0.0)
    assert taken == expected
    assert not any(lane.n_bytes for lane in lanes)


def test_an_idle_partition_is_not_waited_for():
    assert times_taken([lane_of([1, 2]), lane_of([])]) == [1, 2]


def test_silent_partitions_are_waited_for_together_and_only_so_long():
    lanes = [lane_of([1, 2]), *(lane_of([], is_caught_up=False) for _ in range(3))]
    assert times_taken(lanes, 100) == []
    assert times_taken(lanes, 99 + SECONDS_OF_PATIENCE) == []
    assert times_taken(lanes, 100 + SECONDS_OF_PATIENCE) == [1, 2]


def test_a_stray_timestamp_does_not_hold_up_its_partition():
    lanes = [lane_of([1, 10**12, 3, 5]), lane_of([2, 4, 6], is_label=True)]
    assert times_taken(lanes) == [1, 2, 10**12, 3, 4, 5, 6]
