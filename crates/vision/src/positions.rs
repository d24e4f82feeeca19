//! Boxes, keypoints and lanes, as they follow a change of geometry. The rules are those of torchvision's v2.

use forebay_core::{Array, DType, Error, Field, Kind, Result, Value, kinds};

use crate::geometry::{Move, PaddingMode, Size};

type Point = (f64, f64);

/// The x of a lane in a row where it has no point.
const NO_POINT: f64 = -2.0;

/// Where `change` takes a point of an image of size `from`. A flip mirrors about the edges of the pixels, or, with an
/// `inset` of 1, about their indices.
fn moved((x, y): Point, (from, change): (Size, &Move), inset: f64) -> Point {
    let (height, width) = (from.0 as f64, from.1 as f64);
    match change {
        Move::Crop(rect) => (x - rect.left as f64, y - rect.top as f64),
        Move::Pad { top, left, .. } => (x - *left as f64, y - *top as f64),
        Move::Resize(scale) => (x * scale.to.1 as f64 / width, y * scale.to.0 as f64 / height),
        Move::Warp(warp) => warp.forward((x, y)),
        Move::Flip { horizontal: true } => (width - inset - x, y),
        Move::Flip { horizontal: false } => (x, height - inset - y),
    }
}

fn is_within((x, y): Point, (height, width): Size) -> bool {
    (0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y)
}

/// Whether something can leave the image by it.
fn cuts(change: &Move) -> bool {
    !matches!(change, Move::Resize(_) | Move::Flip { .. })
}

/// The rows of `N` numbers in boxes or keypoints. There are none in a missing value.
pub fn rows<const N: usize>(value: &Value) -> Result<Vec<[f32; N]>>
where
    [f32; N]: bytemuck::Pod,
{
    match value {
        Value::Missing => Ok(Vec::new()),
        Value::Array(array) if array.dtype() == DType::F32 && array.shape().last() == Some(&N) => {
            Ok(bytemuck::pod_collect_to_vec(array.bytes()))
        }
        Value::Array(array) if array.bytes().is_empty() => Ok(Vec::new()),
        other => Err(Error::format(format!("{other:?} cannot be moved. It must be float32, with a last axis of {N}."))),
    }
}

/// Replaces each row of `N` numbers in `value` by what `change` makes of it and of its number.
pub fn edit<const N: usize>(value: &mut Value, change: impl Fn(usize, [f32; N]) -> [f32; N]) -> Result<()>
where
    [f32; N]: bytemuck::Pod,
{
    let changed: Vec<_> = rows(value)?.into_iter().enumerate().map(|(row, own)| change(row, own)).collect();
    if let Value::Array(array) = value {
        *array = Array::of(array.dtype(), array.shape(), &changed)?;
    }
    Ok(())
}

fn moved_box(corners: [f32; 4], how @ (from, change): (Size, &Move)) -> [f32; 4] {
    let [x1, y1, x2, y2] = corners.map(f64::from);
    let points = [(x1, y1), (x2, y2), (x2, y1), (x1, y2)].map(|corner| moved(corner, how, 0.0));
    let [(left, top), (right, bottom), ..] = points;
    let around = |[x1, y1, x2, y2]: [f64; 4], (x, y): Point| [x1.min(x), y1.min(y), x2.max(x), y2.max(y)];
    let corners = match change {
        Move::Warp(_) => points.into_iter().fold([left, top, left, top], around),
        Move::Flip { horizontal: true } => [right, top, left, bottom],
        Move::Flip { horizontal: false } => [left, bottom, right, top],
        _ => [left, top, right, bottom],
    };
    let (height, width) = change.size(from);
    let clamped = |side: usize| corners[side].clamp(0.0, if side.is_multiple_of(2) { width } else { height } as f64);
    std::array::from_fn(|side| if cuts(change) { clamped(side) } else { corners[side] } as f32)
}

fn moved_keypoint([x, y, visibility]: [f32; 3], how @ (from, change): (Size, &Move)) -> [f32; 3] {
    let point = moved((x.into(), y.into()), how, 1.0);
    let is_lost = cuts(change) && !is_within(point, change.size(from));
    [point.0 as f32, point.1 as f32, if is_lost { 0.0 } else { visibility }]
}

fn numbers(array: &Array) -> Vec<f64> {
    let dtype = array.dtype();
    array.bytes().chunks_exact(dtype.size()).map(|element| dtype.read_float(element).unwrap_or(NO_POINT)).collect()
}

/// `numbers` in the type and shape of `like`, which is `int64` or a float.
fn array_like(like: &Array, numbers: &[f64]) -> Result<Value> {
    let dtype = if like.dtype().is_float() { like.dtype() } else { DType::I64 };
    let write = |(to, number): (&mut [u8], &f64)| match dtype {
        DType::I64 => to.copy_from_slice(&(number.round() as i64).to_ne_bytes()),
        _ => dtype.write_float(*number, to),
    };
    let fill = |to: &mut [u8]| {
        to.chunks_exact_mut(dtype.size()).zip(numbers).for_each(write);
        Ok(())
    };
    Array::filled(dtype, like.shape(), fill).map(Value::Array)
}

/// The x of each lane in each row, and the y of the rows. A warp tilts the rows, so a lane is then read off its line
/// at rows that stay where they were.
fn moved_lanes(lanes: &Array, rows: &Array, how @ (from, change): (Size, &Move)) -> Result<[Value; 2]> {
    let (mut xs, before, to) = (numbers(lanes), numbers(rows), change.size(from));
    if lanes.shape().last() != Some(&before.len()) {
        return Err(Error::format(format!("lanes of {lanes:?} do not fit rows of {rows:?}. Change both alike.")));
    }
    let is_warp = matches!(change, Move::Warp(_));
    let row = |&y: &f64| if is_warp { y * to.0 as f64 / from.0 as f64 } else { moved((0.0, y), how, 1.0).1 };
    let after: Vec<_> = before.iter().map(row).collect();
    for lane in xs.chunks_exact_mut(before.len().max(1)) {
        let points: Vec<_> =
            lane.iter().zip(&before).map(|(&x, &y)| (x >= 0.0).then(|| moved((x, y), how, 1.0))).collect();
        let crossing = |y: f64| {
            points.windows(2).filter_map(|pair| pair[0].zip(pair[1])).find_map(|(a, b)| {
                let along = (y - a.1) / (b.1 - a.1);
                (-1e-9..=1.0 + 1e-9).contains(&along).then_some(a.0 + along * (b.0 - a.0))
            })
        };
        for ((x, point), &y) in lane.iter_mut().zip(&points).zip(&after) {
            let own = if is_warp { crossing(y) } else { point.map(|point| point.0) };
            *x = own.filter(|&x| is_within((x, y), to)).map_or(NO_POINT, |x| x.min(to.1 as f64 - 1.0));
        }
    }
    Ok([array_like(lanes, &xs)?, array_like(rows, &after)?])
}

/// Makes `change` to the positions among `values`, which lie in an image of size `from`.
pub fn follow((fields, values): (&[Field], &mut [Value]), from: Size, change: &Move) -> Result<()> {
    let how = (from, change);
    for (field, value) in fields.iter().zip(values.iter_mut()).filter(|(field, _)| field.is_placed()) {
        if let Move::Pad { mode: PaddingMode::Reflect | PaddingMode::Symmetric, .. } = change {
            let name = &field.name;
            return Err(Error::usage(format!(
                "a mirrored border shows objects that {name:?} lacks. Pad with a constant."
            )));
        }
        let moved = match field.kind {
            Kind::Boxes => edit(value, |_, corners| moved_box(corners, how)),
            _ => edit(value, |_, point| moved_keypoint(point, how)),
        };
        moved.map_err(|error| error.at(format_args!("{:?}", field.name)))?;
    }
    if let Some([lanes, rows]) = kinds::lanes(fields)
        && let (Value::Array(xs), Value::Array(ys)) = (&values[lanes], &values[rows])
    {
        [values[lanes], values[rows]] = moved_lanes(xs, ys, how)?;
    }
    Ok(())
}
