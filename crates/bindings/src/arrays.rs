//! Arrays cross between Rust and NumPy without a copy.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr;

use forebay_core::storage::Region;
use forebay_core::{Array, Buffer, BufferPool, Bytes, DType};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::OrRaise;

/// Keeps an array's bytes alive. When NumPy lets go of it, a batch's buffer returns to its pool.
#[pyclass(frozen, module = "forebay._native")]
struct Memory(#[allow(dead_code)] Bytes);

pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] = [const { PyOnceLock::new() }; DType::ALL.len()];
    let find = || {
        Ok::<_, PyErr>(
            py.import("forebay._common._arrays")?.call_method1("numpy_dtype", (dtype.name(),))?.cast_into()?.unbind(),
        )
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, find)?.bind(py).clone())
}

/// The type of a NumPy array, if it is one of the engine's and in the machine's byte order.
pub fn dtype_of(array: &Bound<'_, PyUntypedArray>) -> PyResult<Option<DType>> {
    let descr = array.dtype();
    let name = match (descr.kind(), descr.itemsize() * 8) {
        (b'b', _) => "bool".to_owned(),
        (b'i', bits) => format!("int{bits}"),
        (b'u', bits) => format!("uint{bits}"),
        (b'f', bits @ 16..) => format!("float{bits}"),
        _ => descr.getattr("name")?.extract()?,
    };
    Ok(DType::from_name(&name).filter(|_| descr.is_native_byteorder() != Some(false)))
}

/// A NumPy array over the same bytes: writable if they are the array's own. Without axes it is a NumPy scalar.
pub fn to_numpy(py: Python<'_>, array: Array) -> PyResult<Bound<'_, PyAny>> {
    let descr = descriptor(py, array.dtype())?;
    let mut shape: Vec<_> = array.shape().iter().map(|&axis| axis as npy_intp).collect();
    let mut bytes = array.into_bytes();
    let (data, flags) = match bytes.as_mut() {
        Some(own) => (own.as_mut_ptr(), NPY_ARRAY_WRITEABLE),
        None => (bytes.as_ptr().cast_mut(), 0),
    };
    let owner = Bound::new(py, Memory(bytes))?;
    // SAFETY: `data` holds exactly the elements of this type and shape, in C order, and does not move with `Bytes`.
    // The array keeps `owner`, and so `data`, alive. It is writable only if nothing else refers to the bytes. Each
    // call takes over the reference that it is given.
    unsafe {
        let (class, rank) = (npyffi::get_type_object(py, NpyTypes::PyArray_Type), shape.len() as i32);
        let (descr, shape, none) = (descr.into_dtype_ptr(), shape.as_mut_ptr(), ptr::null_mut());
        let made =
            PY_ARRAY_API.PyArray_NewFromDescr(py, class, descr, rank, shape, none, data.cast(), flags, ptr::null_mut());
        let made = Bound::from_owned_ptr_or_err(py, made)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, made.as_ptr().cast(), owner.into_ptr()) < 0 {
            return Err(PyErr::fetch(py));
        }
        Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, made.into_ptr().cast()))
    }
}

/// The memory that a NumPy array's elements lie in.
struct Borrowed {
    _array: Py<PyUntypedArray>,
    start: usize,
    len: usize,
}

impl Deref for Borrowed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the range runs from the array's lowest element to its highest, within one allocation that the array
        // keeps alive. That nobody writes to it meanwhile is the documented condition of `from_arrays`.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, self.len) }
    }
}

/// The memory of `array`, and the offset of its first element in that.
pub fn borrow(array: &Bound<'_, PyUntypedArray>) -> (Region, u64) {
    let (mut low, mut high) = (0, array.dtype().itemsize() as isize);
    for (&len, &stride) in array.shape().iter().zip(array.strides()) {
        let reach = (len as isize - 1) * stride;
        (low, high) = (low + reach.min(0), high + reach.max(0));
    }
    let (low, high) = if array.is_empty() { (0, 0) } else { (low, high) };
    // SAFETY: the pointer is that of a live array object.
    let first = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data } as usize;
    let memory =
        Borrowed { _array: array.clone().unbind(), start: first.wrapping_add_signed(low), len: (high - low) as usize };
    (Region::lasting(memory), -low as u64)
}

/// Memory that its owner has given up until this is dropped.
struct Lent(Borrowed);

impl Deref for Lent {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Lent {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the range is that of a writable, contiguous array, which `lend`'s caller leaves alone meanwhile.
        unsafe { std::slice::from_raw_parts_mut(self.0.start as *mut u8, self.0.len) }
    }
}

/// Gives `pool` the bytes of `array` to fill. The caller must not touch them until they come back in a batch.
pub fn lend(array: &Bound<'_, PyArray1<u8>>, pool: &BufferPool) -> PyResult<()> {
    let (start, len) = array.try_readwrite()?.as_slice_mut().map(|bytes| (bytes.as_mut_ptr() as usize, bytes.len()))?;
    if start.is_multiple_of(16) {
        pool.lend(Box::new(Lent(Borrowed { _array: array.as_untyped().clone().unbind(), start, len })));
    }
    Ok(())
}

/// An array of numbers in C order, without a copy.
pub fn view(array: &Bound<'_, PyUntypedArray>) -> forebay::Result<Array> {
    let dtype = dtype_of(array).ok().flatten().filter(|_| array.is_c_contiguous());
    let unfit = || forebay::Error::usage(format!("it has the type {}. Pass numbers, or a list.", array.dtype()));
    Array::new(dtype.ok_or_else(unfit)?, array.shape(), borrow(array).0.lend_or_copy()?)
}

/// A copy of an array of `dtype` in C order.
pub fn copy(array: &Bound<'_, PyUntypedArray>, dtype: DType) -> PyResult<Array> {
    let (memory, _) = borrow(array);
    let bytes = Buffer::copy_of(memory.resident().unwrap_or_default());
    bytes.and_then(|bytes| Array::new(dtype, array.shape(), bytes)).or_raise(array.py())
}
