//! The crate as a Rust program uses it.

use forebay::vision::{Resize, ToTensor};
use forebay::{ConvertOptions, DType, ErrorKind, Loader, LoaderOptions, Options, PerField};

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
