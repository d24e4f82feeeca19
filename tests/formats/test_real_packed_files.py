"""Packed files from elsewhere, against the libraries that are their reference."""

import io
import json
import tarfile
import zipfile
from decimal import Decimal

import forebay as fb
import h5py
import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tfrecord
import webdataset
from helpers import assert_close, assert_same, everything, listed, numbers
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:Only . of the:UserWarning")


def rgb(cell):
    return np.asarray(Image.open(io.BytesIO(bytes(cell))).convert("RGB"))


def as_bytes(value):
    value = listed(value)
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return value.encode() if isinstance(value, str) else value


def leaves(name, values):
    if values.dtype.names is None:
        return {name: values}
    return {k: v for part in values.dtype.names for k, v in leaves(f"{name}/{part}", values[part]).items()}


def test_hdf5(samples, mode):
    compared = 0
    for path in (samples / "hdf5").glob("*.h*5"):
        if "lz4" in path.name or "blosc" in path.name:
            with pytest.raises(fb.FormatError, match=r"filter (LZ4|Blosc)"):
                fb.open(path)
            continue
        # h5py refuses the one that is marked as still being written. Its twin has the same values.
        with h5py.File(
            str(path).replace("shuffle_compressed_datasets_latest", "shuffle_compressed_datasets_earliest")
        ) as file:
            names = []
            file.visit(names.append)
            for name in [name for name in names if isinstance(file[name], h5py.Dataset)][:50]:
                for field, expected in leaves(name, file[name][:]).items():
                    ds = fb.open(path, fields=[field], mode=mode)
                    assert as_bytes([sample[field] for sample in ds]) == as_bytes(expected), (path.name, field)
                    assert expected.dtype.kind in "OS" or ds.schema[field].dtype == expected.dtype.newbyteorder("=")
                    compared += 1
    assert compared > 150


def entries(path):
    with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as transaction:
        return dict(transaction.cursor())


def test_lmdb(samples):
    for name in ("tfio_letters", "basicsr_gt.lmdb", "caffe_datum_32"):
        path = samples / "lmdb" / name
        assert dict(fb.open(path, decode=False, fields=["key", "value"]).tuples()) == entries(path)
    images = entries(samples / "lmdb/basicsr_gt.lmdb")
    for sample in fb.open(samples / "lmdb/basicsr_gt.lmdb"):
        assert_same(sample["value"], rgb(images[sample["key"]]))
    caffe = fb.open(samples / "lmdb/caffe_datum_32")
    assert np.bincount(caffe.array("label")).tolist() == [55, 325]
    for sample, value in zip(caffe, entries(samples / "lmdb/caffe_datum_32").values(), strict=True):
        assert sample["image"][..., ::-1].transpose(2, 0, 1).tobytes() == value[9 : 9 + 3072]
    ocr, stored = fb.open(samples / "lmdb/ocr_imgs.lmdb"), entries(samples / "lmdb/ocr_imgs.lmdb")
    assert [sample["label"].encode() for sample in ocr] == [stored[b"label-%09d" % i] for i in range(1, 11)]
    assert_close(ocr[9]["image"], rgb(stored[b"image-000000010"]))


def test_parquet_files(samples, mode):
    paths = list((samples / "parquet").glob("*.parquet"))
    for path in paths:
        table, ds = pq.read_table(path).flatten(), fb.open(path, mode=mode)
        rows = fb.DataLoader(ds, len(ds), collate=dict.fromkeys(ds.schema, "list")).peek()
        for (name, ours), column in zip(rows.items(), table.columns, strict=True):
            theirs = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
            assert listed(ours) == listed(theirs.to_pylist()), (path.name, name)
    assert len(paths) > 10


def test_hugging_face(samples):
    ds, rows = fb.open(samples / "parquet/hf_images"), pq.read_table(samples / "parquet/hf_images/data").to_pylist()
    assert (ds.classes, ds.array("label").tolist()) == (["a", "b", "c"], [row["label"] for row in rows])
    for sample, row in zip(ds, rows, strict=True):
        assert_close(sample["image"], rgb(row["image"]["bytes"]))


@pytest.mark.parametrize("version", ["0.4.0", "0.7.6"])
def test_petastorm(samples, version):
    path = samples / f"parquet/petastorm_{version}"
    for sample, row in zip(fb.open(path), pq.read_table(path).to_pylist(), strict=True):
        assert_same(sample.pop("image_png"), rgb(row.pop("image_png")))
        assert Decimal(str(sample.pop("decimal"))) == row.pop("decimal")
        expected = {name: np.load(io.BytesIO(cell)) if isinstance(cell, bytes) else cell for name, cell in row.items()}
        assert {k: as_bytes(v) for k, v in sample.items()} == {k: as_bytes(v) for k, v in expected.items()}


@pytest.mark.parametrize("name", ["zip/*.zip", "tar/256_ObjectCategories.tar", "tar/*/*.tar"])
def test_archives_equal_their_unpacked_folders(samples, tmp_path, name):
    for path in samples.glob(name):
        with (zipfile.ZipFile if path.suffix == ".zip" else tarfile.open)(path) as archive:
            archive.extractall(tmp_path / path.name)
        packed, loose = fb.open(path), fb.open(tmp_path / path.name)
        assert (everything(packed), packed.classes) == (everything(loose), loose.classes)
    assert list(tmp_path.iterdir())


def test_webdatasets(samples):
    def theirs(name):
        return list(webdataset.WebDataset(str(samples / name), shardshuffle=False))

    assert [sample["mp"] for sample in fb.open(samples / "tar/mpdata.tar")] == [
        s["mp"] for s in theirs("tar/mpdata.tar")
    ]
    expected = [{"image": rgb(s["png"]), "label": np.int64(s["cls"])} for s in theirs("tar/sample.tgz")]
    assert everything(fb.open(samples / "tar/sample.tgz")) == everything(expected)


def test_tfrecords(samples):
    for name in ("example.tfrecord", "detection_train.tfrecord", "imagenet_style_train"):
        path = samples / "tfrecord" / name
        records = [r for file in sorted(path.glob("*")) or [path] for r in tfrecord.tfrecord_loader(str(file), None)]
        for sample, record in zip(fb.open(path, decode=False), records, strict=True):
            ours = {name: np.ravel(np.array(value, object)).tolist() for name, value in sample.items()}
            assert ours == {name: np.ravel(np.array(value, object)).tolist() for name, value in record.items()}
    path = samples / "tfrecord/sequence_example.tfrecord"
    kinds = {"x_float_seq": "float", "x_int_seq": "int"}
    for sample, (_, lists) in zip(
        fb.open(path), tfrecord.tfrecord_loader(str(path), None, sequence_description=kinds), strict=True
    ):
        assert everything([sample[name] for name in kinds]) == everything([np.array(lists[name]) for name in kinds])
    taxi = fb.open(samples / "tfrecord/taxi_gzip")
    files = sorted((samples / "tfrecord/taxi_gzip").iterdir())
    fares = [
        r["fare"]
        for file in files
        for r in tfrecord.tfrecord_loader(str(file), None, {"fare": "float"}, compression_type="gzip")
    ]
    assert_same(taxi.array("fare"), np.concatenate(fares))
    assert {sample["pickup_census_tract"] for sample in taxi} == {None}


def test_tusimples_masks_lie_on_lanenets(samples):
    lines = map(json.loads, (samples / "tusimple/mini/label_data_0601.json").read_text().splitlines())
    for sample, line in zip(fb.open(samples / "tusimple/mini"), lines, strict=True):
        theirs = (
            np.asarray(Image.open(samples / f"tusimple/lanenet_masks/{line['raw_file'].split('/')[2]}_binary.png")) > 0
        )
        ours = sample["mask"] > 0
        assert ((ours & theirs).sum() / ours.sum() > 0.97, (ours & theirs).sum() / theirs.sum() > 0.7) == (True, True)
        assert_same(sample["lanes"], line["lanes"])
    assert len(fb.open(samples / "tusimple/labels_only", fields=["lanes", "mask"]).array("mask")) == 410


def test_reported_faults(samples):
    mac = fb.open(samples / "odd/macos.zip")
    assert (numbers(mac), mac.classes, mac.array("label").tolist()) == ([10, 20, 30], ["cat", "dog"], [0, 0, 1])
    dotted = [(*s["left"][0, 0], *s["right"][0, 0], s["label"]) for s in fb.open(samples / "odd/dotted_names.tar")]
    assert dotted == [(i, 0, 0, 0, i, 0, i) for i in range(3)]
    assert numbers(fb.open(samples / "odd/gzip_inside.tfrecord")) == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("extension", ["zip", "tar", "h5", "lmdb", "parquet", "tfrecord", "safetensors"])
def test_real_data_survives_conversion(samples, tmp_path, extension):
    names = ["parquet/petastorm_0.7.6", "parquet/hf_images", "tfrecord/taxi_gzip", "tfrecord/sequence_example.tfrecord"]
    for number, name in enumerate([*names, "tusimple/mini", "lmdb/ocr_imgs.lmdb", "tar/sample.tgz", "photos"]):
        ds = fb.open(samples / name)[:300]
        fb.convert(ds, tmp_path / f"{number}.{extension}")
        back = fb.open(tmp_path / f"{number}.{extension}")
        assert (everything(back), back.classes) == (everything(ds), ds.classes)
