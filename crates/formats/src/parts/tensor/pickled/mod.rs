//! From a pickled object to named tensors.

mod numpy;

use forebay_core::storage::Region;
use forebay_core::{DType, Error, ErrorKind, Result, limits};

use crate::parts::tensor::{BARE, Element, Lists, Place, Tensor};
use crate::wire::pickle::{Global, Id, Node, Pickle};

/// How a pickle refers to a storage.
pub struct StorageId<'p> {
    pub key: &'p str,
    pub dtype: DType,
    /// Where a view of a storage starts in it, in elements. Only very old files have such views.
    start: usize,
}

impl<'p> StorageId<'p> {
    pub fn of(pickle: &'p Pickle, id: Id) -> Option<Self> {
        let &Node::Persistent(id) = pickle.node(id) else { return None };
        let &[_, class, key, _, _, ref view @ ..] = pickle.list(id)? else { return None };
        let &Node::Global(Global::TorchType(dtype)) = pickle.node(class) else { return None };
        let start = match view.first().and_then(|&view| pickle.list(view)) {
            Some(view) => usize::try_from(pickle.int(*view.get(1)?)?).ok()?,
            None => 0,
        };
        Some(Self { key: pickle.text(key)?, dtype, start })
    }
}

/// A tensor, and the key of the storage that its offset counts from. Values in the pickle itself have none.
pub type Leaf = (Tensor, Option<String>);

/// A pickle, and what it holds. The files of a dataset mostly have the same, which then needs parsing only once.
pub struct Parsed {
    pub pickle: Vec<u8>,
    pub leaves: Vec<Leaf>,
}

struct Walk<'a> {
    pickle: &'a Pickle<'a>,
    leaves: Vec<Leaf>,
    lists: Lists,
    /// Shared nodes can make a walk far longer than the pickle; this many more steps and bytes may be spent.
    allowance: usize,
}

/// Every leaf of the pickled object, named by the keys that lead to it, and the lists among those.
pub fn leaves(pickle: &Pickle) -> Result<(Vec<Leaf>, Lists)> {
    let mut walk = Walk { pickle, leaves: Vec::new(), lists: Lists::new(), allowance: pickle.len * 64 + (1 << 20) };
    walk.visit("", pickle.root, 0)?;
    Ok((walk.leaves, walk.lists))
}

fn malformed(name: &str) -> Error {
    Error::damaged(format_args!("the description of {name:?} is malformed"))
}

impl Walk<'_> {
    fn spend(&mut self, cost: usize, depth: usize) -> Result<()> {
        limits::NESTING.check(depth as u64).map_err(|error| error.at("the pickle holds itself, or nests deeply"))?;
        self.allowance = self.allowance.checked_sub(cost).ok_or_else(|| {
            Error::new(ErrorKind::Limit, "the pickle holds itself, or repeats too much. Save a flatter one.")
        })?;
        Ok(())
    }

    fn visit(&mut self, path: &str, id: Id, depth: usize) -> Result<()> {
        self.spend(16 + path.len(), depth)?;
        let pickle = self.pickle;
        let name = if path.is_empty() { BARE } else { path };
        let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}/{key}") };
        let leaf = match pickle.node(id) {
            Node::Dict(items) => {
                return items.chunks_exact(2).try_for_each(|pair| {
                    let key = pickle.text(pair[0]).map(str::to_owned).or(pickle.int(pair[0]).map(|n| n.to_string()));
                    let refused = || Error::format(format!("{name:?} has a key that is no string. Save string keys."));
                    self.visit(&below(&key.ok_or_else(refused)?), pair[1], depth + 1)
                });
            }
            Node::Call { callee, args, .. } => match (callee, &args[..]) {
                (Global::Parameter, &[tensor, ..]) => return self.visit(path, tensor, depth + 1),
                (Global::Subclass, &[callee, _, args, ..]) => match (pickle.node(callee), pickle.list(args)) {
                    (&Node::Global(callee), Some(args)) => self.tensor(name, callee, args)?,
                    _ => return Err(malformed(name)),
                },
                (Global::Tensor | Global::TensorOfType, _) => self.tensor(name, *callee, args)?,
                (Global::Inert | Global::NumpyType, _) => return Ok(()),
                _ => (pickle.numpy(name, id).ok_or_else(|| malformed(name))?, None),
            },
            Node::Global(_) | Node::Persistent(_) => return Ok(()),
            node => match (self.plain(name, id)?, node) {
                (Some(tensor), _) => (tensor, None),
                (None, Node::List(items)) => {
                    self.lists.insert(below(""), items.len());
                    let mut items = items.iter().enumerate();
                    return items.try_for_each(|(i, &item)| self.visit(&below(&i.to_string()), item, depth + 1));
                }
                (None, _) => return Ok(()),
            },
        };
        if let Place::Memory(bytes) = &leaf.0.place {
            self.spend(bytes.size() as usize / 8, depth)?;
        }
        self.leaves.push(leaf);
        Ok(())
    }

    fn tensor(&self, name: &str, callee: Global, args: &[Id]) -> Result<Leaf> {
        let pickle = self.pickle;
        let described = || {
            let &[storage, offset, shape, strides, ref rest @ ..] = args else { return None };
            let id = StorageId::of(pickle, storage)?;
            let dtype = match (callee, rest.get(2).map(|&dtype| pickle.node(dtype))) {
                (Global::TensorOfType, Some(&Node::Global(Global::TorchType(dtype)))) => dtype,
                (Global::Tensor, _) => id.dtype,
                _ => return None,
            };
            let bytes = |elements: usize| i64::try_from(elements.checked_mul(dtype.size())?).ok();
            let offset = bytes(usize::try_from(pickle.int(offset)?).ok()?.checked_add(id.start)?)? as u64;
            let mut tensor = Tensor::dense(name, Element::Number(dtype), &pickle.sizes(shape)?, offset).ok()?;
            tensor.strides = pickle.sizes(strides)?.into_iter().map(bytes).collect::<Option<_>>()?;
            let flags = rest.iter().skip(2).any(|&arg| matches!(pickle.node(arg), Node::Dict(d) if !d.is_empty()));
            (tensor.strides.len() == tensor.shape.len()).then_some((id, tensor, flags))
        };
        let (id, tensor, flags) = described().ok_or_else(|| malformed(name))?;
        if flags {
            let why = "is a conjugated or negated view. Save t.resolve_conj().resolve_neg().";
            return Ok((Tensor::refused(name, why)?, None));
        }
        Ok((tensor, Some(id.key.to_owned())))
    }

    /// A Python scalar, or evenly nested lists of scalars of one sort, as a tensor in memory.
    fn plain(&mut self, name: &str, id: Id) -> Result<Option<Tensor>> {
        let pickle = self.pickle;
        let (mut shape, mut level) = (Vec::new(), vec![id]);
        while let Some(first) = level.first().and_then(|&first| pickle.list(first)) {
            self.spend(level.len() * first.len(), shape.len())?;
            let lists = level.iter().map(|&id| pickle.list(id).filter(|list| list.len() == first.len()));
            let Some(lists) = lists.collect::<Option<Vec<_>>>() else { return Ok(None) };
            shape.push(first.len());
            level = lists.concat();
        }
        let all = |cell: &dyn Fn(&Node) -> Option<[u8; 8]>| {
            level.iter().map(|&id| cell(pickle.node(id))).collect::<Option<Vec<_>>>().map(|cells| cells.concat())
        };
        let integer =
            |node: &Node| if let &Node::Int(n) = node { i64::try_from(n).ok().map(i64::to_ne_bytes) } else { None };
        let float = |node: &Node| match *node {
            Node::Float(x) => Some(x.to_ne_bytes()),
            Node::Int(n) if n.unsigned_abs() <= 1 << 53 => Some((n as f64).to_ne_bytes()),
            _ => None,
        };
        let flag = |&id: &Id| if let &Node::Bool(flag) = pickle.node(id) { Some(u8::from(flag)) } else { None };
        let text = |&id: &Id| if let Node::Text(text) = pickle.node(id) { Some(text.as_bytes()) } else { None };
        let (element, bytes) = if let Some(bytes) = all(&integer) {
            (Element::Number(DType::I64), bytes)
        } else if let Some(bytes) = all(&float) {
            (Element::Number(DType::F64), bytes)
        } else if let Some(bytes) = level.iter().map(flag).collect() {
            (Element::Number(DType::Bool), bytes)
        } else if let Some(texts) = level.iter().map(text).collect::<Option<Vec<_>>>() {
            let width = texts.iter().map(|text| text.len()).max().unwrap_or(0).max(1);
            self.spend(width * texts.len() / 64, 0)?;
            let mut bytes = limits::zeros(width * texts.len())?;
            bytes.chunks_mut(width).zip(texts).for_each(|(cell, text)| cell[..text.len()].copy_from_slice(text));
            (Element::Utf8(width), bytes)
        } else {
            match pickle.node(id) {
                Node::None => (Element::Nothing, Vec::new()),
                Node::Bytes(bytes) => (Element::Blob(bytes.len()), bytes.to_vec()),
                Node::Int(_) => (Element::Refused("is too large for int64. Leave it out with fields=.".into()), vec![]),
                _ => return Ok(None),
            }
        };
        let tensor = Tensor::dense(name, element, &shape, 0)?;
        Ok(Some(Tensor { place: Place::Memory(Region::passing(bytes)), is_note: shape.is_empty(), ..tensor }))
    }
}
