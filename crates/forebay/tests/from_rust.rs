//! The crate as a Rust program uses it.

use forebay::vision::{Resize, ToTensor};
use forebay::{ConvertOptions, DType, ErrorKind, Loader, LoaderOptions, Options, PerField};
use forebay::{Field, Kind, Schema, Step, Value, Values};

#[test]
fn a_shuffled_epoch_has_every_row_once() -> forebay::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.bin");
    std::fs::write(&path, (0..1000u32).flat_map(u32::to_ne_bytes).collect::<Vec<_>>()).unwrap();
    let mut options = Options::default();
    options.dtype = PerField::All(DType::U32);
    let (dataset, _) = forebay::open_with(&[path], &options)?;

    let mut options = LoaderOptions::new(64);
    options.shuffle = true;
    let mut seen = Vec::<u32>::new();
    for batch in &Loader::new(dataset, options)? {
        seen.extend(batch?.array("data").and_then(|data| data.as_slice::<u32>()).unwrap());
    }
    assert!(!seen.is_sorted());
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..1000));
    Ok(())
}

#[test]
fn images_become_tensors_and_a_bad_one_is_named() -> forebay::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("0.ppm"), [&b"P6\n2 2\n255\n"[..], &[255, 0, 51].repeat(4)].concat()).unwrap();
    std::fs::write(folder.path().join("1.ppm"), b"P6\n2 2\n255\n").unwrap();
    let dataset = forebay::open(folder.path())?.map(Resize::exactly((1, 1)))?.map(ToTensor::default())?;

    assert_eq!(dataset.get(0)?[0].1.as_array().and_then(|image| image.as_slice()), Some(&[1.0f32, 0.0, 0.2][..]));
    let error = dataset.get(1).unwrap_err();
    assert_eq!((error.kind(), error.index()), (ErrorKind::Sample, Some(1)));
    assert!(error.path().unwrap().ends_with("1.ppm"));
    Ok(())
}

#[test]
fn a_converted_dataset_has_the_same_values() -> forebay::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("0.ppm"), b"P6\n1 1\n255\nabc").unwrap();
    let (dataset, out) = (forebay::open(folder.path())?.cache(Default::default())?, folder.path().join("out.parquet"));
    forebay::convert(&dataset, &out, &ConvertOptions::default())?;

    assert_eq!(forebay::open(&out)?.get(0)?[0].1.as_array().map(|image| image.bytes()), Some(&b"abc"[..]));
    assert_eq!(forebay::convert(&dataset, &out, &ConvertOptions::default()).unwrap_err().kind(), ErrorKind::Exists);
    Ok(())
}

/// Puts two fields in the place of `data`.
#[derive(Debug)]
struct Describe;

impl Step for Describe {
    fn targets(&self, schema: &Schema) -> forebay::Result<Vec<usize>> {
        Ok(vec![schema.position("data")?])
    }

    fn describe(&self, fields: &mut Vec<Field>) -> forebay::Result<()> {
        *fields = vec![Field::new("text", Kind::Text), fields[0].clone()];
        Ok(())
    }

    fn apply(
        &self,
        _: &[Field],
        values: &mut Values,
        _: &mut forebay::Rng,
        _: &mut forebay::Context,
    ) -> forebay::Result<()> {
        let text = format!("{:?}", values[0].as_array().map(|array| array.bytes()));
        values.held.insert(0, Value::Text(text));
        Ok(())
    }
}

#[test]
fn a_step_adds_fields_and_a_cache_runs_it_once() -> forebay::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.bin"), [7, 8]).unwrap();
    let mut options = Options::default();
    options.dtype = PerField::All(DType::U8);
    let dataset = forebay::open_with(&[folder.path().join("a.bin")], &options)?.0.with_index("index")?.map(Describe)?;
    assert!(dataset.schema()?.names().eq(["text", "data", "index"]));
    let calls = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
    let count = {
        let calls = calls.clone();
        move || calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    };
    let counted = count.clone();
    let cached = dataset
        .map_values(&["index"], false, move |value, _| {
            counted();
            Ok(value)
        })?
        .cache(Default::default())?;
    let before = count();
    for _ in 0..3 {
        assert!(matches!(&cached.get(1)?[0].1, Value::Text(text) if text == "Some([8])"));
        assert_eq!(
            cached.select(&["index"])?.get(1)?[0].1.as_array().and_then(|own| own.as_slice()),
            Some(&[1i64][..])
        );
    }
    assert_eq!(count() - before, 2);
    Ok(())
}
