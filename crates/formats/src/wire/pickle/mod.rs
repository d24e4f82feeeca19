//! Reads pickles without running them.
//!
//! A pickle becomes a graph of plain [`Node`]s. Nothing is imported or called: a call is only noted, and only if the
//! callee is on the allow-list.

mod allowed;
mod machine;

use std::borrow::Cow;

pub use allowed::Global;
use forebay_core::Result;

/// A node's position in its [`Pickle`].
pub type Id = usize;

/// One object. Nodes may be shared and may form cycles, so whoever walks them must bound the walk.
#[derive(Debug)]
pub enum Node<'a> {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// Bytes, or a Python 2 string.
    Bytes(Cow<'a, [u8]>),
    /// A list, a tuple or a set.
    List(Vec<Id>),
    /// Keys and values, in turn.
    Dict(Vec<Id>),
    Global(Global),
    /// What calling `callee` with `args` would give, and the state that it would then be given.
    Call {
        callee: Global,
        args: Vec<Id>,
        state: Option<Id>,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
}

/// A parsed pickle.
pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    /// The pickled object.
    pub root: Id,
    /// The bytes that the pickle took.
    pub len: usize,
}

/// Why a pickle could not be parsed.
pub enum Fault {
    /// The bytes ended first.
    Short,
    /// Anything else.
    Other(forebay_core::Error),
}

impl From<Fault> for forebay_core::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Short => Self::damaged("the pickle ends early"),
            Fault::Other(error) => error,
        }
    }
}

impl<'a> Pickle<'a> {
    /// Parses the pickle at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        machine::run(bytes)
    }

    /// Every node, reachable or not.
    pub fn nodes(&self) -> impl Iterator<Item = Id> + use<> {
        0..self.nodes.len()
    }

    pub fn node(&self, id: Id) -> &Node<'a> {
        &self.nodes[id]
    }

    pub fn int(&self, id: Id) -> Option<i128> {
        if let Node::Int(value) = self.nodes[id] { Some(value) } else { None }
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        match &self.nodes[id] {
            Node::Text(text) => Some(text),
            Node::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn list(&self, id: Id) -> Option<&[Id]> {
        if let Node::List(items) = &self.nodes[id] { Some(items) } else { None }
    }

    /// A shape or strides.
    pub fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        let items = self.list(id).filter(|items| items.len() <= 64)?;
        items.iter().map(|&item| usize::try_from(self.int(item)?).ok()).collect()
    }
}
