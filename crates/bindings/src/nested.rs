//! Lists and dicts on their way between Rust and Python.

use std::any::Any;
use std::sync::Arc;

use forebay::{Nested, Pickled, Value};
use forebay_core::Foreign;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

/// A value that holds `object` itself.
pub fn hold(object: &Bound<'_, PyAny>) -> Value {
    fn to_nested(object: &dyn Any) -> Option<Nested> {
        Python::try_attach(|py| from_python(object.downcast_ref::<Py<PyAny>>()?.bind(py), 100))?
    }
    Value::Object(Arc::new(Foreign { object: Box::new(object.clone().unbind()), to_nested }))
}

/// Only what comes back equal and of the same type, so no tuple and no subclass.
fn from_python(object: &Bound<'_, PyAny>, depth: usize) -> Option<Nested> {
    let inner = |object: Bound<'_, PyAny>| from_python(&object, depth.checked_sub(1)?);
    Some(if object.is_none() {
        Nested::Nil
    } else if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if let Ok(number) = object.cast_exact::<PyInt>() {
        number.extract::<i64>().map(Nested::from).or_else(|_| number.extract::<u64>().map(Nested::from)).ok()?
    } else if let Ok(number) = object.cast_exact::<PyFloat>() {
        number.value().into()
    } else if let Ok(text) = object.cast_exact::<PyString>() {
        text.to_str().ok()?.into()
    } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        bytes.as_bytes().into()
    } else if let Ok(list) = object.cast_exact::<PyList>() {
        Nested::Array(list.iter().map(inner).collect::<Option<_>>()?)
    } else {
        let pairs = object.cast_exact::<PyDict>().ok()?.iter().map(|(key, value)| inner(key).zip(inner(value)));
        Nested::Map(pairs.collect::<Option<_>>()?)
    })
}

/// Calls one of the functions that get Python's objects from one process to another.
pub fn transfer<'py>(py: Python<'py>, name: &str, value: impl IntoPyObject<'py>) -> PyResult<Bound<'py, PyAny>> {
    py.import("forebay._common._transfer")?.call_method1(name, (value,))
}

/// What a [`Value::Object`] holds, if it is one of the things that it can be.
pub fn to_python<'py>(py: Python<'py>, object: &(dyn Any + Send + Sync)) -> Option<PyResult<Bound<'py, PyAny>>> {
    match object.downcast_ref::<Foreign>() {
        Some(foreign) => Some(Ok(foreign.object.downcast_ref::<Py<PyAny>>()?.bind(py).clone())),
        None if let Some(Pickled(bytes)) = object.downcast_ref() => {
            Some(transfer(py, "loads", PyBytes::new(py, bytes)))
        }
        None => Some(plain(py, object.downcast_ref()?)),
    }
}

fn plain<'py>(py: Python<'py>, nested: &Nested) -> PyResult<Bound<'py, PyAny>> {
    match nested {
        Nested::Nil => Ok(py.None().into_bound(py)),
        Nested::Boolean(flag) => flag.into_bound_py_any(py),
        Nested::Integer(number) => {
            number.as_i64().map(i128::from).or(number.as_u64().map(i128::from)).into_bound_py_any(py)
        }
        Nested::F32(number) => number.into_bound_py_any(py),
        Nested::F64(number) => number.into_bound_py_any(py),
        Nested::String(text) => String::from_utf8_lossy(text.as_bytes()).into_bound_py_any(py),
        Nested::Binary(bytes) | Nested::Ext(_, bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Nested::Array(items) => {
            items.iter().map(|item| plain(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Nested::Map(pairs) => {
            let dict = PyDict::new(py);
            pairs.iter().try_for_each(|(key, value)| dict.set_item(plain(py, key)?, plain(py, value)?))?;
            Ok(dict.into_any())
        }
    }
}
