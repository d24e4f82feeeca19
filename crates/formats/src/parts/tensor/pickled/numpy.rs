//! NumPy arrays and scalars inside a pickle.

use forebay_core::storage::Region;

use crate::parts::tensor::npy::parse_element;
use crate::parts::tensor::{Element, Place, Tensor, dense_strides};
use crate::wire::pickle::{Global, Id, Node, Pickle};

impl Pickle<'_> {
    /// The NumPy array or scalar that node `id` makes, if it makes a sound one.
    pub fn numpy(&self, name: &str, id: Id) -> Option<Tensor> {
        let (tensor, data) = self.numpy_in_place(name, id)?;
        Some(Tensor { place: Place::Memory(Region::passing(data.to_vec())), ..tensor })
    }

    /// As [`numpy`](Self::numpy), with the bytes that it lies in beside it.
    pub fn numpy_in_place(&self, name: &str, id: Id) -> Option<(Tensor, &[u8])> {
        let Node::Call { callee, args, state } = self.node(id) else { return None };
        // The order in which to take the stored axes, if that is neither C's nor Fortran's.
        let mut axes = None;
        let (dtype, data, shape, fortran) = match (callee, &args[..]) {
            (Global::NumpyScalar, &[dtype, data]) => (dtype, data, Vec::new(), false),
            (Global::NumpyBuffer, &[data, dtype, shape, order, ref rest @ ..]) => {
                if self.text(order)? == "K" {
                    axes = Some(self.sizes(*rest.first()?)?);
                }
                (dtype, data, self.sizes(shape)?, self.text(order)? == "F")
            }
            (Global::NumpyArray, _) => {
                let &[.., shape, dtype, fortran, data] = self.list((*state)?)? else { return None };
                (dtype, data, self.sizes(shape)?, matches!(self.node(fortran), Node::Bool(true) | Node::Int(1)))
            }
            _ => return None,
        };
        let (element, swapped) = self.numpy_type(dtype)?;
        if let Element::Refused(why) = &element {
            return Some((Tensor::refused(name, why).ok()?, &[]));
        }
        let Node::Bytes(data) = self.node(data) else { return None };
        let mut tensor = Tensor::dense(name, element, &shape, 0).ok()?;
        tensor.strides = dense_strides(tensor.element.size(), &shape, fortran);
        if let Some(axes) = axes {
            (axes.len() == shape.len() && (0..shape.len()).all(|axis| axes.contains(&axis))).then_some(())?;
            (tensor.shape, tensor.strides) = axes.iter().map(|&axis| (shape[axis], tensor.strides[axis])).unzip();
        }
        tensor.check_within(data.len() as u64).ok()?;
        Some((Tensor { swapped, ..tensor }, data))
    }

    fn numpy_type(&self, id: Id) -> Option<(Element, bool)> {
        let Node::Call { callee: Global::NumpyType, args, state } = self.node(id) else { return None };
        let state = self.list((*state)?)?;
        if state.get(3).is_some_and(|&names| self.list(names).is_some()) {
            let why = "is a structured array inside a pickle, which is not read. Save its columns by themselves.";
            return Some((Element::Refused(why.into()), false));
        }
        let order = self.text(*state.get(1)?)?;
        Some(parse_element(&format!("{order}{}", self.text(*args.first()?)?)))
    }
}
