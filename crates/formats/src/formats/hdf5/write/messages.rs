//! The bytes of HDF5's headers, in the layouts of release 1.8.

use forebay_core::DType;
use hdf5_reader::checksum::jenkins_lookup3;

use super::super::{SIGNATURE, filters};
use crate::parts::sink::Compression;

pub const SUPERBLOCK_BYTES: u64 = 48;
const NOWHERE: [u8; 8] = [0xFF; 8];
/// The children of one node in an index of chunks, which is the library's default.
const FANOUT: usize = 64;

/// A message's type and its body.
pub type Message = (u8, Vec<u8>);

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(jenkins_lookup3(&bytes).to_le_bytes());
    bytes
}

pub fn superblock(root: u64, end: u64) -> Vec<u8> {
    sealed([SIGNATURE, &[2, 8, 8, 0], &[0; 8], &NOWHERE, &end.to_le_bytes(), &root.to_le_bytes()].concat())
}

pub fn object(messages: impl IntoIterator<Item = Message>) -> Vec<u8> {
    let framed = |(kind, body): Message| [&[kind][..], &(body.len() as u16).to_le_bytes(), &[0], &body].concat();
    let body: Vec<_> = messages.into_iter().flat_map(framed).collect();
    sealed([b"OHDR\x02\x02", &(body.len() as u32).to_le_bytes()[..], &body].concat())
}

/// A group with `links` to objects, and one attribute, which is a string in a heap.
pub fn group(links: &[(String, u64)], (name, reference): (&str, [u8; 16])) -> Vec<u8> {
    let link = |(name, address): &(String, u64)| {
        (6, [&[1, 0x11, 1], &(name.len() as u16).to_le_bytes()[..], name.as_bytes(), &address.to_le_bytes()].concat())
    };
    let (kind, space) = (varying(true), [2, 0, 0, 0]);
    let sizes = [name.len() + 1, kind.len(), space.len()].map(|len| (len as u16).to_le_bytes());
    let attribute = [&[3, 0], sizes.as_flattened(), &[1], name.as_bytes(), &[0], &kind, &space, &reference].concat();
    let about = [(2, [&[0, 0], &NOWHERE[..], &NOWHERE].concat()), (0x0A, vec![0, 0]), (0x0C, attribute)];
    object(about.into_iter().chain(links.iter().map(link)))
}

/// The description of `dtype`, if h5py knows one.
pub fn number(dtype: DType) -> Option<Vec<u8>> {
    let (size, bits) = (dtype.size() as u8, dtype.size() as u8 * 8 % 128);
    let float = |exponent: u8| {
        let (mantissa, bias) = (bits - 1 - exponent, (1u32 << (exponent - 1)) - 1);
        [
            &[0x11, 0x20, bits - 1, 0, size, 0, 0, 0, 0, 0, bits, 0, mantissa, exponent, 0, mantissa][..],
            &bias.to_le_bytes(),
        ]
        .concat()
    };
    Some(match dtype {
        DType::Bool => {
            [&[0x18, 2, 0, 0, 1, 0, 0, 0], &number(DType::I8)?[..], b"FALSE\0\0\0TRUE\0\0\0\0\0\x01"].concat()
        }
        DType::F16 => float(5),
        DType::F32 => float(8),
        DType::F64 => float(11),
        _ if dtype.is_integer() => {
            vec![0x10, if dtype.name().starts_with('u') { 0 } else { 8 }, 0, 0, size, 0, 0, 0, 0, 0, bits, 0]
        }
        _ => return None,
    })
}

/// The description of UTF-8 strings, or of rows of bytes.
pub fn varying(is_text: bool) -> Vec<u8> {
    [vec![0x19, is_text.into(), is_text.into(), 0, 16, 0, 0, 0], number(DType::U8).unwrap_or_default()].concat()
}

pub fn dataset(shape: &[u64], kind: Vec<u8>, layout: Vec<Message>) -> Vec<u8> {
    let space =
        [2, shape.len() as u8, 0, 1].into_iter().chain(shape.iter().flat_map(|len| len.to_le_bytes())).collect();
    object([(1, space), (3, kind)].into_iter().chain(layout))
}

pub fn contiguous(address: u64, bytes: u64) -> Vec<Message> {
    vec![(5, vec![3, 0x0A]), (8, [&[3, 1], &address.to_le_bytes()[..], &bytes.to_le_bytes()].concat())]
}

/// `chunk` is a chunk's shape, and then the bytes of an element.
pub fn chunked(index: u64, chunk: &[u64], compression: Compression) -> Vec<Message> {
    let words = |words: &[u64]| words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect::<Vec<_>>();
    let filter = match compression {
        Compression::Lzf => {
            [&filters::LZF.to_le_bytes()[..], &[4, 0, 1, 0, 3, 0], b"lzf\0", &words(&[4, 261, chunk.iter().product()])]
                .concat()
        }
        _ => [&filters::DEFLATE.to_le_bytes()[..], &[1, 0, 1, 0], &words(&[6])].concat(),
    };
    let layout = [&[3, 2, chunk.len() as u8], &index.to_le_bytes()[..], &words(chunk)].concat();
    vec![(5, vec![3, 0x0B]), (0x0B, [vec![2, 1], filter].concat()), (8, layout)]
}

/// A chunk, or a node of the index above it.
#[derive(Clone, Copy)]
pub struct Child {
    pub first_row: u64,
    pub address: u64,
    pub size: u32,
    pub is_unfiltered: bool,
}

/// The B-tree over `chunks` of `rank` axes, which end at `end_row`, to be written at `start`. Also returns its root.
pub fn chunk_index(mut children: Vec<Child>, (rank, end_row): (usize, u64), start: u64) -> (Vec<u8>, u64) {
    let key = |child: &Child| {
        let flags = [child.size.to_le_bytes(), u32::from(child.is_unfiltered).to_le_bytes()];
        [flags.as_flattened(), &child.first_row.to_le_bytes(), &vec![0; 8 * rank]].concat()
    };
    let last = Child { first_row: end_row, address: 0, size: 0, is_unfiltered: false };
    let (node_bytes, mut bytes) = (24 + FANOUT * 8 + (FANOUT + 1) * (16 + 8 * rank), Vec::new());
    for level in 0.. {
        let (count, mut nodes) = (children.len().div_ceil(FANOUT), Vec::new());
        for (place, own) in children.chunks(FANOUT).enumerate() {
            let (end, address) = (bytes.len() + node_bytes, start + bytes.len() as u64);
            let left = if place > 0 { address - node_bytes as u64 } else { u64::MAX };
            let right = if place + 1 < count { address + node_bytes as u64 } else { u64::MAX };
            bytes.extend(
                [&b"TREE\x01"[..], &[level, own.len() as u8, 0], &left.to_le_bytes(), &right.to_le_bytes()].concat(),
            );
            own.iter().for_each(|child| bytes.extend(key(child).into_iter().chain(child.address.to_le_bytes())));
            bytes.extend(key(children.get((place + 1) * FANOUT).unwrap_or(&last)));
            bytes.resize(end, 0);
            nodes.push(Child { address, ..own[0] });
        }
        children = nodes;
        if count <= 1 {
            break;
        }
    }
    (bytes, children.first().map_or(u64::MAX, |root| root.address))
}
