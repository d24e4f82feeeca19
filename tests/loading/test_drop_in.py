"""`forebay.torch.DataLoader` beside PyTorch's, on the same objects."""

import collections
import inspect
import json
import os

import forebay as fb
import numpy as np
import pytest
import torch
from forebay.torch import DataLoader
from helpers import counting, cut, order, photo, run_python, save
from PIL import Image, ImageFile
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as T

Pair = collections.namedtuple("Pair", "left right")


def assert_same(ours, theirs, tolerance=0):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
    elif isinstance(theirs, dict | list | tuple):
        for pair in zip(*(own.items() if isinstance(own, dict) else own for own in (ours, theirs)), strict=True):
            assert_same(*pair, tolerance)
    else:
        assert np.array_equal(ours, theirs)


def beside(dataset, *arguments, tolerance=0, **options):
    """Compares an epoch, and says whether it was native."""
    ours, theirs = (kind(dataset, *arguments, **options) for kind in (DataLoader, data.DataLoader))
    assert_same(list(ours), list(theirs), tolerance)
    assert isinstance(dataset, data.IterableDataset) or len(ours) == len(iter(ours)) == len(theirs)
    return "on the native engine" in ours.explain()


def test_it_has_pytorchs_arguments_in_their_order():
    ours, theirs = (list(inspect.signature(kind).parameters) for kind in (DataLoader, data.DataLoader))
    assert ours[: len(theirs)] == theirs and DataLoader[int]([1]).peek().tolist() == [1]


NESTED = [
    {
        "pair": Pair(i, str(i)),
        "big": torch.full((90, 90), i).bfloat16().T,
        "array": np.full(5000, i, "u4"),
        "none": [0.5],
    }
    for i in range(23)
]
OPTIONS = [
    {"batch_size": 4},
    {"batch_size": 4, "drop_last": True, "sampler": [5, 1, 1, 9, 0]},
    {"batch_sampler": [[3], [9, 2, 2]]},
    {"batch_size": None},
    {"batch_size": 3, "collate_fn": lambda samples: tuple(samples)},
]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("options", OPTIONS)
def test_any_dataset_gives_pytorchs_batches(options, workers):
    assert not beside(NESTED, num_workers=workers, **options)


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(100 * info.id, 100 * info.id + 3 + 5 * info.id) if info else range(11))


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 3}, {"num_workers": 2, "drop_last": True, "persistent_workers": True}]
)
def test_a_stream_gives_pytorchs_batches_and_resumes(options):
    beside(Stream(), 2, **options)
    loader, resumed = (DataLoader(Stream(), 2, **options) for _ in range(2))
    next(batches := iter(loader)), next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert_same(list(resumed), list(batches))
    assert_same(list(resumed), list(data.DataLoader(Stream(), 2, **options)))


def test_tensors_their_subsets_and_joins_are_native():
    whole = data.TensorDataset(torch.rand(3, 9).T, torch.arange(9) > 4)
    joined = data.ConcatDataset([data.Subset(whole, torch.tensor([8, -2, 0])), whole])
    assert beside(whole, 2) and beside(joined, 5, sampler=[11, 0, 3]) and beside(joined, batch_sampler=[[1], [2, 7]])
    assert not beside(type("Own", (data.TensorDataset,), {})(*whole.tensors), 2) and not beside(
        whole, 2, collate_fn=len
    )
    assert not beside(whole, None, sampler=[[1, 2], [3]])


@pytest.fixture
def folder(tmp_path):
    for i in range(6):
        save(tmp_path / "ab"[i % 2] / f"{i}.{('jpg', 'png')[i // 3]}", photo(40, 50, i))
    return datasets.ImageFolder(tmp_path, T.Compose([T.Resize(20), T.CenterCrop(16), T.ToTensor()]))


def test_an_image_folder_is_native_where_all_of_its_transform_is(folder):
    assert beside(folder, 4, tolerance=3 / 255) and beside(data.Subset(folder, [5, 0]), tolerance=3 / 255)
    folder.transform.transforms.insert(0, T.RandomInvert(1))
    assert not beside(folder, 4) and "RandomInvert has no native step" in DataLoader(folder).explain()


def test_changes_to_an_image_folder_show_in_the_next_epoch(folder):
    list(loader := DataLoader(folder, 8))
    folder.transform.transforms[1], folder.samples = T.CenterCrop(8), [(folder.samples[0][0], 7)] * 2
    assert [(x.shape, y.tolist()) for x, y in loader] == [((2, 3, 8, 8), [7, 7])] and loader.state_dict()["epoch"] == 1


def test_what_pillow_reads_in_its_own_way_is_left_to_it(folder, monkeypatch):
    Image.fromarray(photo(40, 50)[..., 0].astype(np.uint16) * 3).save(folder.samples[2][0])
    cut(path := folder.root / folder.samples[0][0], os.path.getsize(path) - 200)
    with pytest.raises(OSError, match="truncated"):
        list(DataLoader(folder))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert beside(folder, 3, tolerance=3 / 255)


def test_the_first_loader_keeps_the_seed_and_later_ones_draw_their_own():
    def orders():
        torch.manual_seed(21)
        torch.nn.Linear(9, 9), DataLoader([0])
        return [tuple(order(DataLoader(counting(30), 4, shuffle=True))) for _ in range(3)]

    first = orders()
    assert (
        len(set(first)) == 3
        and orders() == first
        and list(first[0]) == order(fb.DataLoader(counting(30), shuffle=True, seed=21))
    )


@pytest.mark.parametrize("ds", [counting(20), [{"x": x} for x in range(20)]], ids=["forebay", "own"])
@pytest.mark.parametrize("done", [2, 5])
@pytest.mark.parametrize("is_batched", [False, True])
def test_a_sampler_with_a_generator_resumes_and_goes_on(ds, done, is_batched):
    def loader():
        sampler = data.RandomSampler(ds, generator=torch.Generator().manual_seed(5))
        return DataLoader(
            ds,
            **{"batch_sampler": data.BatchSampler(sampler, 4, False)}
            if is_batched
            else {"batch_size": 4, "sampler": sampler},
            num_workers=0,
        )

    list(whole := loader())
    batches = iter(whole)
    [next(batches) for _ in range(done)]
    (resumed := loader()).load_state_dict(json.loads(json.dumps(whole.state_dict())))
    assert len(resumed) == (3 if done == 2 else 5) and order([resumed.peek()]) == order([resumed.peek()])
    assert (order(resumed) if done == 2 else []) + order(resumed) == order(batches) + order(whole)


def test_the_samplers_list_the_next_epoch_and_can_be_wrapped_to_repeat():
    class Repeat:
        def __init__(self, sampler):
            self.sampler = sampler

        def __iter__(self):
            while True:
                yield from self.sampler

    loader, endless = (DataLoader(counting(10), 4, shuffle=True, seed=2) for _ in range(2))
    listed = list(loader.batch_sampler)
    epochs = order(loader) + order(loader)
    object.__setattr__(endless, "batch_sampler", Repeat(endless.batch_sampler))
    assert [x for batch in listed for x in batch] == epochs[:10]
    assert order(batch for _, batch in zip(range(6), endless, strict=False)) == epochs


def test_views_are_collated_as_by_pytorch_and_a_ragged_list_names_the_remedy():
    ds = counting(4).map(lambda x: [torch.full((2,), x), {"a": np.ones(1)}], on="x")
    assert_same(DataLoader(ds, 3).peek()["x"], data.default_collate([ds[i]["x"] for i in range(3)]))
    with pytest.raises(fb.ShapeError, match="list"):
        DataLoader(counting(4).map(lambda x: [np.ones(1)] * (x + 1), on="x"), 3).peek()


def test_ranks_meet_through_the_store_and_never_in_a_collective(tmp_path):
    script = """
    import os, sys, numpy as np, torch, torch.distributed as dist, forebay as fb
    from forebay.torch import DataLoader
    from torch.utils import data
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    children = [os.fork(), os.fork()]
    rank = 2 * (children[0] == 0) + (children[1] == 0)
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=4)
    torch.manual_seed(rank)
    ds, groups = fb.from_arrays(x=np.arange(16)), [dist.new_group([0, 2]), dist.new_group([1, 3])]
    def seen(dataset, **options):
        own, every = [x for batch in DataLoader(dataset, 2, **options) for x in batch["x"].tolist()], [None] * 4
        dist.all_gather_object(every, own)
        return every
    if rank == 0:
        DataLoader(ds, shuffle=True).peek()
    a, b, c, d = seen(ds, shuffle=True, group=groups[rank % 2])
    assert a == b and c == d and sorted(a + c) == list(range(16))
    assert sorted(sum(seen(ds, shuffle=True), [])) == list(range(16))
    assert seen(list(ds), num_workers=0) == [list(range(16))] * 4
    assert sorted(sum(seen(list(ds), shuffle=True, group=dist.group.WORLD), [])) == list(range(16))
    assert seen(ds, sampler=[rank]) == [[0], [1], [2], [3]]
    assert seen(ds, sampler=[1], world_size=1) == [[1]] * 4
    dist.barrier()
    try:
        seen(ds, sampler=data.RandomSampler(ds))
    except fb.ForebayError as error:
        print("same samples" in str(error) and DataLoader(ds).num_workers <= max(1, os.cpu_count() // 4), flush=True)
    for child in filter(None, children if children[1] else []):
        os.waitpid(child, 0)
    os._exit(0)
    """
    assert run_python(script, tmp_path / "store").count("True") == 4
