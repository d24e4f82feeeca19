//! Values on their way between Rust and Python.

use forebay::{Column, DType, Error, Value};
use forebay_core::Buffer;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString};

use crate::errors::{OrRaise, exception};
use crate::{arrays, nested};

pub fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    convert(py, value).map_err(|raised| unfit(py, raised))
}

/// Files can hold what Python refuses, such as a list for a key, or a hundred axes.
fn unfit(py: Python<'_>, raised: PyErr) -> PyErr {
    if !raised.is_instance_of::<PyException>(py) {
        return raised;
    }
    let error = Error::format(format!("a stored value has no form in Python ({raised}). Leave it out with fields=."));
    exception(py, &error, false).map_or_else(|failure| failure, PyErr::from_value)
}

fn convert(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let foreign = || PyTypeError::new_err("this value has no form in Python");
    match value {
        Value::Missing => Ok(py.None().into_bound(py)),
        Value::Array(array) => arrays::to_numpy(py, array),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::Json(text) => py.import("json")?.call_method1("loads", (text,)),
        Value::Object(object) => nested::to_python(py, &*object).unwrap_or_else(|| Err(foreign())),
        Value::Deferred(_) => Err(foreign()),
    }
}

pub fn column_to_python(py: Python<'_>, column: Column) -> PyResult<Bound<'_, PyAny>> {
    match column {
        Column::Stacked(array) => to_python(py, Value::Array(array)),
        Column::Listed(values) => Ok(list(py, values)?.into_any()),
    }
}

pub fn list(py: Python<'_>, values: Vec<Value>) -> PyResult<Bound<'_, PyList>> {
    PyList::new(py, values.into_iter().map(|value| to_python(py, value)).collect::<PyResult<Vec<_>>>()?)
}

/// What a callable returned. Arrays are copied, since it may go on to change them.
pub fn from_python(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    let py = object.py();
    let numbers = |object: &Bound<'_, PyAny>| match object.cast::<PyUntypedArray>() {
        Ok(array) if array.is_c_contiguous() => {
            arrays::dtype_of(array)?.map(|dtype| arrays::copy(array, dtype)).transpose()
        }
        _ => Ok(None),
    };
    if object.is_none() {
        Ok(Value::Missing)
    } else if let Some(array) = numbers(object)? {
        Ok(Value::Array(array))
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(Value::Text(text.to_str()?.to_owned()))
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Buffer::copy_of(bytes.as_bytes()).map(|bytes| Value::Bytes(bytes.into())).or_raise(py)
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Value::scalar(DType::Bool, &[flag.is_true().into()]).or_raise(py)
    } else if let Some(number) = object.cast::<PyInt>().ok().and_then(|number| number.extract::<i64>().ok()) {
        Value::scalar(DType::I64, &number.to_ne_bytes()).or_raise(py)
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Value::scalar(DType::F64, &number.value().to_ne_bytes()).or_raise(py)
    } else {
        let plain = py.import("forebay._common._arrays")?.call_method1("plain", (object,))?;
        Ok(numbers(&plain)?.map_or_else(|| nested::hold(object), Value::Array))
    }
}
