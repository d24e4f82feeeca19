"""`Dataset`: samples by index."""

from __future__ import annotations

import copy
import operator
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex, overload
from unicodedata import normalize

from .. import _native
from .._common import _arguments, _generators, _report
from .._common._errors import AbsentError, FormatError, UsageError
from .._common._steps import Call, Step
from . import _randomness, _sheets, _torchvision, _windows
from ._recordings import Recording, Recordings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# A function and its arguments, which make the same dataset again in another process.
Recipe = tuple[Callable[..., "Dataset"], tuple[Any, ...]]


class Field(NamedTuple):
    """What one field holds.

    Attributes:
        kind: "array", "image", "mask", "boxes", "keypoints", "audio", "spectrogram", "text", "bytes", "json", or
            "object" for other lists and dicts.
        dtype: The type of its numbers, if it holds numbers.
        shape: Its axes, with `None` for one that varies.
    """

    kind: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...]


class Dataset:
    """Samples by index. Made by `open`, `from_arrays`, `from_mne`, `concat` and `mix`.

    A dataset never changes. Its methods return views, and copy no stored data. It can be pickled, is safe across
    `fork`, and works as a map-style dataset of PyTorch.
    """

    __module__ = "forebay"

    def __init__(
        self,
        native: _native.Dataset,
        recipe: Recipe,
        layout: tuple[str, ...] | None = None,
        calls: tuple[Call, ...] = (),
    ) -> None:
        self._native, self._recipe, self._layout = native, recipe, layout
        # The callables that are called for each sample.
        self._calls = calls
        # The user's own call, where the recipe has only a part of it that they could not write.
        self._as_written: Recipe | None = None
        self._known_names: list[str] | None = None
        self._known_data_id: str | None = None

    def _derive(self, native: _native.Dataset, method: Callable[..., Dataset], *arguments: Any) -> Dataset:
        return Dataset(native, (method, (self, *arguments)), self._layout, self._calls)

    def __reduce__(self) -> tuple[Any, ...]:
        return _remake, (self._recipe, len(self))

    def __copy__(self) -> Dataset:
        return self

    def __deepcopy__(self, memo: object) -> Dataset:
        return self

    def __len__(self) -> int:
        return self._native.count()

    def __repr__(self) -> str:
        names = _report.printable(", ".join(self._layout or self._names), lines=False)
        return f"<forebay.Dataset of {len(self)} samples: {names}>"

    def _repr_html_(self) -> str:
        return _sheets.html(self)

    @property
    def _names(self) -> list[str]:
        # Not a `cached_property`, whose lock a forked child can inherit.
        if self._known_names is None:
            self._known_names = self._native.names()
        return self._known_names

    def _data_id(self) -> str:
        """What tells its samples from others of the same number."""
        if self._known_data_id is None or self._native.is_borrowed():
            self._known_data_id = self._native.data_id()
        return self._known_data_id

    @property
    def schema(self) -> dict[str, Field]:
        """Each field's kind, type and shape. For a file per sample, and after a callable, a few samples decide."""
        return {name: Field(kind, dtype, tuple(shape)) for name, kind, dtype, shape in self._native.fields()}

    @property
    def classes(self) -> list[str] | None:
        """The names that the numbers in `label` or `labels` stand for, if they have names."""
        return self._native.classes()

    @property
    def recordings(self) -> Sequence[Recording]:
        """What describes each recording. For windows, these are the recordings that the field `recording` numbers."""
        try:
            return Recordings(self._native.recordings())
        except UsageError as error:
            raise AbsentError(*error.args) from None

    def _present(self, fields: dict[str, Any]) -> Any:
        """A sample or batch as users get it. In a tuple, fields that a callable or a loader added come last."""
        if self._layout is None:
            return fields
        named = [fields[name] for name in self._layout if name in fields]
        return (*named, *[value for name, value in fields.items() if name not in self._layout])

    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """One sample, with fresh random draws; or, for a slice, those samples as a dataset."""
        if isinstance(index, slice):
            picked = range(len(self))[index]
            native = self._native.slice(max(picked.start, 0), picked.step if len(picked) > 1 else 1, len(picked))
            return self._derive(native, Dataset.__getitem__, index)
        try:
            position = max(-(2**64), min(operator.index(index), 2**64))
        except TypeError:
            raise TypeError(
                f"a dataset takes an integer or a slice, not {type(index).__name__}. "
                "Use take() for several samples, and select() or array() for a field."
            ) from None
        scope = _generators.local.scope
        values = self._native.get(position, None if scope is None else scope.next_seed())
        return self._present(dict(zip(self._names, values, strict=True)))

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> Sequence[Any]:
        """The samples of one batch, for PyTorch's own loader."""
        # The indices from the batch sampler of Forebay's loader know its options, and their place in its epoch.
        fetch = getattr(indices[0], "fetch", None) if len(indices) else None
        samples: Sequence[Any] = fetch(self, indices) if fetch else [self[index] for index in indices]
        return samples

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def take(self, indices: Iterable[SupportsIndex]) -> Dataset:
        """The samples at `indices`, in that order; or, given a truth value for each sample, the true ones."""
        from .._common import _arrays

        chosen = _arrays.indices(indices, len(self))
        return self._derive(self._native.take(chosen), Dataset.take, chosen)

    def select(self, *fields: str) -> Dataset:
        """Only these fields. The others are not read."""
        native = self._native.select(list(dict.fromkeys(fields)))
        return Dataset(native, (Dataset.select, (self, *fields)), self._layout and fields, self._calls)

    def tuples(self, *fields: str) -> Dataset:
        """Only these fields, and samples and batches as tuples in this order. Without names, all fields."""
        fields = fields or tuple(self._names)
        return Dataset(self.select(*fields)._native, (Dataset.tuples, (self, *fields)), fields, self._calls)

    def with_index(self, name: str = "index") -> Dataset:
        """Adds each sample's index in this dataset as a field."""
        layout = self._layout and (*self._layout, name)
        return Dataset(self._native.with_index(name), (Dataset.with_index, (self, name)), layout, self._calls)

    def with_path(self, name: str = "path") -> Dataset:
        """Adds each sample's file as a field: its path, `archive::member`, or `None` if it is in no file."""
        layout = self._layout and (*self._layout, name)
        return Dataset(self._native.with_path(name), (Dataset.with_path, (self, name)), layout, self._calls)

    def with_kinds(self, /, **kinds: str | None) -> Dataset:
        """Declares what fields hold, so that steps for images move them rightly.

        "xyxy", "xywh" and "cxcywh" are boxes in pixels, and become (objects, 4) of two corners. "keypoints" become
        (objects, points, 3). "mask" is a value for each pixel, of any type. "objects" has a row for each object, which
        `SanitizeBoundingBoxes` removes with its box. `None` is left alone by all steps.
        """
        return self._with_kinds(list(kinds.items())) if kinds else self

    def _with_kinds(self, kinds: list[tuple[str, str | None]]) -> Dataset:
        return self._derive(self._native.with_kinds(kinds), Dataset._with_kinds, kinds)

    def views(self, /, **views: Any) -> Dataset:
        """Puts a field for each name in the image's place: the image after those steps, with draws of its own.

        The image is decoded once. Its masks and the fields of its objects become `<name>_<field>` of each view.
        """
        return self._views({name: _arguments.items(steps) for name, steps in views.items()})

    def _views(self, views: dict[str, list[Any]]) -> Dataset:
        ds, fields = self._copies(list(views)), self._native.views(list(views))[1]
        for (name, steps), own in zip(views.items(), fields, strict=True):
            for step in steps:
                ds = ds.map(step, on=own if isinstance(step, Step) or _torchvision.is_known(step) else name)
        ds._as_written = Dataset._views, (self, views)
        return ds

    def _copies(self, names: list[str]) -> Dataset:
        (native, fields), layout = self._native.views(names), self._layout
        if layout is not None:
            taken = [*self._native.image_fields(), *self._native.object_fields()[0]]
            copies = {
                old: [own[place] for own in fields]
                for place, old in enumerate(list(dict.fromkeys(taken))[: len(fields[0])])
            }
            layout = tuple(new for old in layout for new in copies.get(old, [old]))
        return Dataset(native, (Dataset._copies, (self, names)), layout, self._calls)

    def explain(self) -> str:
        """What the files were taken for and why, where the labels are from, and what was left out."""
        return self._native.explain()

    def filter(self, function: Callable[..., Any], on: str | Sequence[str] | None = None) -> Dataset:
        """The samples for which `function` is true. It is called now, once for each.

        Args:
            function: Gets the sample; with `on`, the value of each of those fields.
            on: A field, or several. The others are then not read.
        """
        fields = self._names if on is None else [on] if isinstance(on, str) else list(on)
        kept = bytearray()

        def test(columns: list[list[Any]]) -> None:
            for row in zip(*columns, strict=True):
                arguments = [self._present(dict(zip(fields, row, strict=True)))] if on is None else row
                kept.append(bool(function(*arguments)))

        self._native.scan(fields, test)
        return self.take(memoryview(kept).cast("?"))

    def where(self, /, **conditions: Any) -> Dataset:
        """The samples whose fields have these values, by one pass over those fields.

        A list means any of its items, and a label may be a class name. A function is a test of the value, which a
        sample without one does not pass.
        """
        equals = [(name, self._cells(name, _listed(own))) for name, own in conditions.items() if not callable(own)]
        subset, tests = self._where(equals), {name: own for name, own in conditions.items() if callable(own)}

        def passes(*values: Any) -> bool:
            return all(value is not None and test(value) for test, value in zip(tests.values(), values, strict=True))

        return subset.filter(passes, list(tests)) if tests else subset

    def _cells(self, name: str, values: list[Any]) -> list[Any]:
        values = [value.item() if hasattr(value, "item") else value for value in values]
        classes = self.classes if name == "label" and any(isinstance(value, str) for value in values) else None
        if classes is None or self.schema[name].dtype is None:
            return values
        numbers = {normalize("NFC", name): number for number, name in reversed(list(enumerate(classes)))}
        try:
            return [numbers[normalize("NFC", value)] if isinstance(value, str) else value for value in values]
        except KeyError as error:
            raise UsageError(f"there is no class {error}. The classes begin with {classes[:10]}.") from None

    def _where(self, conditions: list[tuple[str, list[Any]]]) -> Dataset:
        return self._derive(self._native.filter(conditions), Dataset._where, conditions) if conditions else self

    def split(
        self,
        fractions: Sequence[float],
        *,
        by: str | Literal[False] | None = None,
        stratify: str | None = None,
        seed: int = 0,
    ) -> list[Dataset]:
        """Deals the samples out at random.

        Args:
            fractions: The parts' shares, which add up to 1; or their sizes, which add up to `len(self)`.
            by: A field whose values are groups, such as subjects. Each group lands whole in one part. For recordings
                and windows the default is the subject, or else the recording; `False` deals them out one by one.
            stratify: A field whose values are classes. Each keeps its share in each part, as far as groups allow.
            seed: Decides the split.
        """
        split = _Split(self, list(fractions), by, stratify, _arguments.seed(seed))
        return [self._part(split, number) for number in range(len(split.parts))]

    def _part(self, split: _Split, number: int) -> Dataset:
        split = split if split.whole is self else _Split(self, *split.arguments)
        return self._derive(split.parts[number], Dataset._part, split, number)

    def array(self, field: str) -> NDArray[Any]:
        """All of a field: a read-only view where it is one mapped or loaded array, and else a copy."""
        from .._common import _arrays

        values = self._native.array(field)
        return _arrays.objects(values) if isinstance(values, list) else values

    def map(
        self,
        *steps: Step | Callable[..., Any],
        on: str | Sequence[str] | None = None,
        run: Literal["process", "thread"] = "process",
    ) -> Dataset:
        """Applies steps to each sample as it is read.

        Args:
            steps: Native steps, torchvision's transforms, or callables. A callable gets the sample as a dict and
                returns one; with `on` it gets and returns that value. If it has a parameter `rng`, that is a
                `numpy.random.Generator`. It is called a few extra times to learn the fields.
            on: A field, or several that share their random draws. By default a native step takes the one field that
                it fits, and that field's masks, boxes and keypoints.
            run: Where a loader runs callables. In a worker process, the generators of `random`, NumPy and PyTorch are
                seeded for each sample. On its threads they are not, and the callable must be safe there.
        """
        if run not in ("process", "thread"):
            raise UsageError(f'run={run!r} is unknown. Use "process" or "thread".')
        fields = None if on is None else [on] if isinstance(on, str) else list(on)
        mapped = self
        for step in steps:
            mapped = (mapped._map_transform if _torchvision.is_known(step) else mapped._map)(step, fields, run)
        return mapped

    def _map_transform(self, transform: Any, on: list[str] | None, run: str) -> Dataset:
        mapped = _torchvision.apply(self, transform, on, run)
        if mapped._calls != self._calls:
            mapped._as_written = Dataset._map_transform, (self, transform, on, run)
        return mapped

    def _map(self, step: Step | Callable[..., Any], on: list[str] | None, run: str = "process") -> Dataset:
        if isinstance(step, Step):
            return self._derive(self._native.map_step(step._build(), on), Dataset._map, copy.deepcopy(step), on)
        if not callable(step) or (isinstance(step, type) and issubclass(step, Step)):
            raise TypeError(f"{step!r} is not a step. Pass steps such as ToTensor(), or functions, one by one.")
        call = Call(step, whole_sample=on is None, is_thread_safe=run == "thread")
        transforms = step if isinstance(step, _torchvision.Transforms) else None
        is_random = call.takes_rng or (transforms is not None and transforms.is_random)
        # The engine refers to it weakly, so that a callable which holds its own loader can still be collected.
        native = self._native.map_callable(weakref.proxy(call), on, is_random)
        if transforms is not None and transforms.strands_positions:
            native = native.after_moving_pixels()
        return Dataset(native, (Dataset._map, (self, step, on, run)), self._layout, (*self._calls, call))

    def windows(
        self,
        size: float,
        stride: float | None = None,
        *,
        unit: str = "seconds",
        start: float = 0,
        stop: float | None = None,
        last: str = "drop",
        reject: float | None = None,
        skip_bad: bool = False,
        label_from: Mapping[str, int] | Iterable[str] | None = None,
        background: int = 0,
    ) -> Dataset:
        """Cuts recordings into windows, none of which crosses a gap or a join.

        Each has `signal`, `recording`, `start` and `stop` (in samples), and the fields of its recording.

        Args:
            size: The length of a window.
            stride: From the start of one to that of the next; by default `size`.
            unit: "seconds" or "samples", for all lengths and positions.
            start: Where the first window of each recording starts.
            stop: Where the last ends at the latest, counted from the start of the recording.
            last: "drop" leaves the samples after the last whole stride; "overlap" gives them one more window.
            reject: Drops windows in which a good EEG channel spans more than this from peak to peak. It reads them all.
            skip_bad: Drops windows that touch an annotation whose text begins with "bad".
            label_from: The label of each annotation text. A window gets that which covers at least half of it.
            background: The `label` of the other windows.
        """
        _randomness.refuse(self, "Put it after windows().")
        own = {"start": start, "stop": stop} | _windows.coverage(label_from, background)
        return self._cut(_windows.arguments(size, stride, unit, last, reject, skip_bad) | own)

    def event_windows(
        self,
        events: Mapping[str, int] | Iterable[str] | None = None,
        *,
        size: float | None = None,
        stride: float | None = None,
        start_offset: float = 0,
        stop_offset: float = 0,
        unit: str = "seconds",
        last: str = "overlap",
        overlapping: str = "raise",
        reject: float | None = None,
        skip_bad: bool = False,
    ) -> Dataset:
        """Cuts the trials that annotations mark into windows, which also have a `label`. See `windows`.

        Args:
            events: The label of each annotation text, or the texts in the order of their labels. By default all texts
                but "bad" and "edge" ones, numbered in sorted order; `classes` then has them.
            size: The length of a window. By default a window is a trial.
            start_offset: From the start of an annotation to that of its trial; negative for earlier.
            stop_offset: From the end of an annotation to that of its trial.
            overlapping: "keep" allows a window to start no later than one of an earlier trial.
        """
        _randomness.refuse(self, "Put it after event_windows().")
        trials = _windows.events(events, start_offset, stop_offset, overlapping)
        return self._cut(_windows.arguments(size, stride, unit, last, reject, skip_bad) | {"events": trials})

    def epochs(
        self,
        events: Mapping[Any, int] | Iterable[Any] | None = None,
        *,
        tmin: float = -0.2,
        tmax: float = 0.5,
        baseline: tuple[float | None, float | None] | None = (None, 0),
        stim: str | None = None,
        reject: float | None = None,
        skip_bad: bool = True,
    ) -> Dataset:
        """Cuts a window around each event, as `mne.Epochs` does. See `windows` and `event_windows`.

        Args:
            events: As for `event_windows`. With `stim`, codes stand in place of texts, and are the default labels.
            tmin: The seconds from an event to the first sample of its epoch.
            tmax: The same for the last.
            baseline: The mean from the first of these times to the second is subtracted. `None` within is an end.
            stim: A trigger channel, whose steps up are the events, in place of annotations.
        """
        _randomness.refuse(self, "Put it after epochs().")
        trials = _windows.events(events if stim is None or events is None else _windows.codes(events), 0, 0, "keep")
        own = {"tmin": tmin, "tmax": tmax, "baseline": None if baseline is None else tuple(baseline), "stim": stim}
        return self._cut(
            _windows.arguments(None, None, "seconds", "drop", reject, skip_bad) | {"events": trials, "epochs": own}
        )

    def sequences(self, length: int, stride: int | None = None, *, on: str | None = None) -> Dataset:
        """Cuts tokens, or windows of recordings, into sequences.

        Tokens are joined over all samples, and give the int64 `input_ids` and `targets`, which are one further on.
        Sequence i begins at token i * `length`.

        Windows are stacked within one recording, never across one that was dropped. `signal`, `label`, `start` and
        `stop` get a first axis of `length`. The fields of the recording are there once.

        Args:
            stride: The windows from the start of one sequence to that of the next; by default `length`.
            on: The field of tokens. By default `input_ids`, `tokens`, or the only list of whole numbers.
        """
        length = _arguments.count("length", length, 1)
        if stride is None and (on is not None or not hasattr(self, "recordings")):
            _randomness.refuse(self, "Put it after sequences().")
            return self._token_sequences(length, on)
        if on is not None:
            raise UsageError("stride= is for windows, and on= for tokens. Leave one out.")
        counts = length, _arguments.count("stride", length if stride is None else stride, 1)
        return self._derive(self._native.sequences(*counts), Dataset.sequences, *counts)

    def _token_sequences(self, length: int, on: str | None) -> Dataset:
        native = self._native.token_sequences(length, on)
        return Dataset(native, (Dataset._token_sequences, (self, length, on)), None, self._calls)

    def pack(self, length: int, *, on: str | None = None, pad: int = 0) -> Dataset:
        """Packs whole documents into rows of `length` tokens, as many as fit. A longer one is cut into parts.

        A row has the int64 `input_ids`; `position_ids`, from 0 in each document; `segment_ids`, from 1, with 0 for
        padding; and `labels`, which are -100 at padding and at each document's first token.

        Args:
            on: The field of tokens. By default `input_ids`, `tokens`, or the only list of whole numbers.
            pad: The token that fills up a row.
        """
        _randomness.refuse(self, "Put it after pack().")
        return self._pack(_arguments.count("length", length, 1), on, operator.index(pad))

    def _pack(self, length: int, on: str | None, pad: int) -> Dataset:
        return Dataset(self._native.pack(length, on, pad), (Dataset._pack, (self, length, on, pad)), None, self._calls)

    def _cut(self, arguments: dict[str, Any]) -> Dataset:
        native, layout = _native.windows(self._native, arguments), self._layout
        if layout is not None:
            # A tuple keeps its length, but for the label of an event.
            is_labelled = arguments["events"] or arguments["label_from"]
            layout = (*layout, "label") if is_labelled and "label" not in layout else layout
            native = native.select(list(dict.fromkeys(layout)))
        # The callables so far are called once for each recording, on the threads, which share the result.
        return Dataset(native, (Dataset._cut, (self, arguments)), layout)

    def cache(
        self, path: str | os.PathLike[str] | None = None, *, max_bytes: int | str | None = None, key: str | None = None
    ) -> Dataset:
        """Keeps each sample when it is first read, so that the steps so far are done once. None may be random.

        Args:
            path: A folder for a mapped file, which the processes of a host share, and which is rebuilt when the source
                or the steps change. Without one the cache is in RAM, where the ranks of a host share it too.
            max_bytes: The most to keep, as in "8GB". The other samples are worked out each time.
            key: Names what the callables so far do. It must change when they do. After one, a cache needs it to
                be on disk or to be shared.
        """
        folder = None if path is None else _arguments.absolute(path)
        most = None if max_bytes is None else _arguments.byte_size("max_bytes", max_bytes)
        _randomness.refuse(self, "Put cache() before it.")
        return self._cache(
            folder, most, any(call.seeds_itself for call in self._calls), None if key is None else str(key)
        )

    def _cache(self, folder: str | None, max_bytes: int | None, seeds_itself: bool, key: str | None) -> Dataset:
        for call in self._calls:
            call.seeds_itself |= seeds_itself
        native = self._native.cache(folder, max_bytes, key)
        return self._derive(native, Dataset._cache, folder, max_bytes, seeds_itself, key)


class _Split:
    """The parts of one split. They share it, so that a pickle of all of them deals the samples out once."""

    def __init__(
        self, whole: Dataset, shares: list[float], by: str | Literal[False] | None, stratify: str | None, seed: int
    ) -> None:
        self.whole, self.arguments = whole, (shares, by, stratify, seed)
        self.parts = whole._native.split(shares, (None if by is False else by, by is not False), stratify, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Split, (self.whole, *self.arguments)


def _listed(value: Any) -> list[Any]:
    several = isinstance(value, list | tuple | set | frozenset | range) or getattr(value, "ndim", 0) > 0
    return list(value) if several else [value]


def _remake(recipe: Recipe, length: int) -> Dataset:
    dataset = recipe[0](*recipe[1])
    if len(dataset) != length:
        raise FormatError(f"the data had {length} samples when it was pickled, and has {len(dataset)}. Open it again.")
    return dataset
