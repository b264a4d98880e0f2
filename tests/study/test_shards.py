from contextlib import chdir

import pytest
from workflows import PLUGIN, build_plan, run_study

from driftvol.study.execution.resources import (
    estimate_largest_shard_resources,
    round_resources,
)
from driftvol.study.execution.shards import plan_shards

SWEEP = {"horizon": [2 + index / 10 for index in range(25)], "sizes": [20, 40, 80, 160]}


@pytest.fixture(autouse=True)
def empty_directory(tmp_path):
    with chdir(tmp_path):
        yield


def list_shards(slot_count, **overrides):
    plan = build_plan(**overrides)
    return plan, plan_shards(plan, plan.initial_counts, slot_count)


@pytest.mark.parametrize(("slot_count", "expected"), [(1, 1), (4, 4), (10**9, 100)])
def test_small_cells_are_spread_evenly_over_the_slots(slot_count, expected):
    plan, shards = list_shards(slot_count, sweep=SWEEP)
    assert len({shard.name for shard in shards}) == expected
    assert sorted(path for shard in shards for path in shard.jobs) == sorted(plan.list_batches())
    assert {len(shard.jobs) for shard in shards} == {100 // expected}


def test_long_shards_are_split_and_fit_the_resources_of_an_array():
    plan, shards = list_shards(2, sweep=SWEEP, replications=400)
    assert len(shards) == 6
    limits = estimate_largest_shard_resources([plan])
    for shard in shards:
        assert all(value <= limits[name] for name, value in round_resources(shard.cost).items())


def test_a_batch_size_of_one_gives_a_job_for_each_replication():
    assert len(list_shards(1, sizes=[20, 40], replications=3, batch_size=1)[1]) == 6


def test_a_plugin_shares_no_process_with_cells_that_do_not_use_it():
    shards = list_shards(1, plugins=[PLUGIN])[1]
    plugins = sorted(sorted({job.plugins for job in shard.jobs.values()}) for shard in shards)
    assert plugins == [[()], [(str(PLUGIN),)]]


def test_only_an_added_cell_is_planned(tmp_path):
    run_study(tmp_path, sweep={"horizon": [2, 4]})
    (shard,) = list_shards(2, sweep={"horizon": [2, 3, 4]})[1]
    assert [job.experiment.settings["horizon"] for job in shard.jobs.values()] == [3]
