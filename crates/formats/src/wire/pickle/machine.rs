//! The stack machine of the binary pickle protocols, 1 to 5.

use std::borrow::Cow;
use std::collections::HashMap;

use forebay_core::{Error, limits};

use super::{Fault, Global, Id, Node, Pickle};

type Step<T = ()> = Result<T, Fault>;

struct Machine<'a> {
    rest: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    /// Python numbers its memo from 0 up. The map is for writers that do not.
    memo: (Vec<Id>, HashMap<usize, Id>),
    /// How many more items and bytes calls may copy; sharing must not let a small pickle fill the memory.
    allowance: usize,
}

fn malformed() -> Fault {
    Fault::Other(Error::damaged("the pickle is malformed"))
}

pub fn run(bytes: &[u8]) -> Step<Pickle<'_>> {
    let (nodes, stack) = (Vec::with_capacity(48), Vec::with_capacity(16));
    let memo = (Vec::with_capacity(32), HashMap::new());
    let mut machine = Machine { rest: bytes, nodes, stack, marks: Vec::new(), memo, allowance: bytes.len() * 4 };
    loop {
        match machine.take(1)?[0] {
            b'.' => {
                return Ok(Pickle {
                    root: machine.pop()?,
                    len: bytes.len() - machine.rest.len(),
                    nodes: machine.nodes,
                });
            }
            opcode => machine.step(opcode)?,
        }
    }
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Step {
        let node = match opcode {
            b'N' => Node::None,
            0x88 | 0x89 => Node::Bool(opcode == 0x88),
            b'K' => Node::Int(self.number(1)? as i128),
            b'M' => Node::Int(self.number(2)? as i128),
            b'J' => Node::Int((self.number(4)? as i32).into()),
            0x8A => long(self.counted(1)?)?,
            0x8B => long(self.counted(4)?)?,
            b'G' => Node::Float(f64::from_bits((self.number(8)? as u64).swap_bytes())),
            0x8C => text(self.counted(1)?)?,
            b'X' => text(self.counted(4)?)?,
            0x8D => text(self.counted(8)?)?,
            b'U' | b'C' => Node::Bytes(self.counted(1)?.into()),
            b'T' | b'B' => Node::Bytes(self.counted(4)?.into()),
            0x8E | 0x96 => Node::Bytes(self.counted(8)?.into()),
            b']' | b')' | 0x8F => Node::List(Vec::new()),
            b't' | b'l' | 0x91 => Node::List(self.since_mark()?),
            0x85..=0x87 => Node::List(self.last(usize::from(opcode - 0x84))?),
            b'}' => Node::Dict(Vec::new()),
            b'd' => Node::Dict(self.since_mark()?),
            b'Q' => Node::Persistent(self.pop()?),
            b'c' => global(self.line()?, self.line()?)?,
            0x93 => match self.last(2)?.iter().map(|&id| &self.nodes[id]).collect::<Vec<_>>()[..] {
                [Node::Text(module), Node::Text(name)] => global(module, name)?,
                _ => return Err(malformed()),
            },
            b'R' | 0x81 => self.call()?,
            _ => return self.change(opcode),
        };
        // A byte of the pickle can be a whole node.
        let id = self.nodes.len();
        limits::make_room(&mut self.nodes, id + 1).map_err(Fault::Other)?;
        self.stack.push(id);
        self.nodes.push(node);
        Ok(())
    }

    /// The opcodes that make no new object.
    fn change(&mut self, opcode: u8) -> Step {
        match opcode {
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.since_mark()?),
            b'2' => self.stack.push(self.top()?),
            b'q' | b'r' | 0x94 => {
                let next = self.memo.0.len();
                let key = if opcode == 0x94 { next } else { self.number(if opcode == b'q' { 1 } else { 4 })? };
                let top = self.top()?;
                if key == next {
                    self.memo.0.push(top);
                } else {
                    self.memo.1.insert(key, top);
                }
            }
            b'h' | b'j' => {
                let key = self.number(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.1.get(&key).or(self.memo.0.get(key)).ok_or_else(malformed)?);
            }
            b'a' | b'e' | 0x90 | b's' | b'u' => {
                let added = match opcode {
                    b'a' => self.last(1)?,
                    b's' => self.last(2)?,
                    _ => self.since_mark()?,
                };
                let top = self.top()?;
                match (&mut self.nodes[top], opcode) {
                    (Node::Dict(items), b's' | b'u') | (Node::List(items), b'a' | b'e' | 0x90) => items.extend(added),
                    _ => return Err(malformed()),
                }
            }
            b'b' => {
                let (given, top) = (self.pop()?, self.top()?);
                if let Node::Call { state, .. } = &mut self.nodes[top] {
                    *state = Some(given);
                }
            }
            _ => {
                let advice = "It is damaged, or in the text protocol: save it with protocol 2 or later.";
                return Err(Fault::Other(Error::format(format!("the pickle has the opcode {opcode:#04x}. {advice}"))));
            }
        }
        Ok(())
    }

    /// Notes a call. Those that only make a container are worked out, since later opcodes add to their result.
    fn call(&mut self) -> Step<Node<'a>> {
        let (args, callee) = (self.pop()?, self.pop()?);
        let (&Node::Global(callee), Node::List(args)) = (&self.nodes[callee], &self.nodes[args]) else {
            return Err(malformed());
        };
        let first = args.first().map(|&id| &self.nodes[id]);
        let copied = match (callee, first) {
            (Global::Dict | Global::List, Some(Node::List(items))) => items.len(),
            (Global::Bytes, Some(Node::Text(text))) => text.len(),
            (Global::Bytes, Some(Node::Bytes(bytes))) => bytes.len(),
            _ => args.len(),
        };
        self.allowance = self.allowance.checked_sub(copied).ok_or_else(malformed)?;
        Ok(match (callee, first) {
            (Global::Dict, None) => Node::Dict(Vec::new()),
            (Global::Dict, Some(Node::List(pairs))) => {
                let pair = |&id: &Id| match &self.nodes[id] {
                    Node::List(pair) => <[Id; 2]>::try_from(&pair[..]).map_err(|_| malformed()),
                    _ => Err(malformed()),
                };
                Node::Dict(pairs.iter().map(pair).collect::<Step<Vec<_>>>()?.concat())
            }
            (Global::List, Some(Node::List(items))) => Node::List(items.clone()),
            (Global::Bytes, None) => Node::Bytes(Cow::Borrowed(&[])),
            (Global::Bytes, Some(Node::Bytes(bytes))) => Node::Bytes(bytes.clone()),
            (Global::Bytes, Some(Node::Text(text))) => {
                Node::Bytes(text.chars().map(|c| u8::try_from(c).map_err(|_| malformed())).collect::<Step<_>>()?)
            }
            _ => Node::Call { callee, args: args.clone(), state: None },
        })
    }

    fn take(&mut self, len: usize) -> Step<&'a [u8]> {
        self.rest.split_off(..len).ok_or(Fault::Short)
    }

    /// An unsigned little-endian number of `width` bytes.
    fn number(&mut self, width: usize) -> Step<usize> {
        Ok(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes after their count, which takes `width` bytes.
    fn counted(&mut self, width: usize) -> Step<&'a [u8]> {
        let len = self.number(width)?;
        self.take(len)
    }

    fn line(&mut self) -> Step<&'a str> {
        let len = self.rest.iter().position(|&byte| byte == b'\n').ok_or(Fault::Short)?;
        str::from_utf8(&self.take(len + 1)?[..len]).map_err(|_| malformed())
    }

    fn top(&self) -> Step<Id> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self) -> Step<Id> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn last(&mut self, count: usize) -> Step<Vec<Id>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(malformed)?))
    }

    fn since_mark(&mut self) -> Step<Vec<Id>> {
        let mark = self.marks.pop().filter(|&mark| mark <= self.stack.len()).ok_or_else(malformed)?;
        Ok(self.stack.split_off(mark))
    }
}

fn text(bytes: &[u8]) -> Step<Node<'_>> {
    str::from_utf8(bytes).map(|text| Node::Text(text.into())).map_err(|_| malformed())
}

/// An integer in two's complement. One of over 128 bits is kept as a value that is passed over.
fn long(bytes: &[u8]) -> Step<Node<'static>> {
    let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    let value = bytes.iter().rfold(sign, |value: i128, &byte| value << 8 | i128::from(byte));
    Ok(if bytes.len() <= 16 { Node::Int(value) } else { Node::Global(Global::Inert) })
}

fn global(module: &str, name: &str) -> Step<Node<'static>> {
    Global::find(module, name).map(Node::Global).ok_or_else(|| {
        Fault::Other(Error::format(format!(
            "the pickle names {module}.{name}, which is not allowed: a data file never runs code here. \
             Save only dense tensors, NumPy arrays, numbers and strings, in dicts, lists or tuples."
        )))
    })
}
