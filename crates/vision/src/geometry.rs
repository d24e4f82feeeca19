//! The changes of geometry that images and their masks share.

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub top: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
}

/// Height and width.
pub type Size = (usize, usize);

impl Rect {
    pub fn of((height, width): Size) -> Self {
        Self { top: 0, left: 0, height, width }
    }

    pub fn size(&self) -> Size {
        (self.height, self.width)
    }

    /// `inner`, which counts from this rectangle's corner, counted as this one is.
    pub fn part(&self, inner: Self) -> Self {
        Self { top: self.top + inner.top, left: self.left + inner.left, ..inner }
    }
}

/// How a resize blends pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Interpolation {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
    Box,
    Hamming,
    Lanczos,
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PaddingMode {
    /// The fill value.
    #[default]
    Constant,
    /// The pixel at the edge.
    Edge,
    /// The image mirrored, without repeating the edge.
    Reflect,
    /// The image mirrored, with the edge repeated.
    Symmetric,
}

impl PaddingMode {
    /// The pixel that stands at `at` on an axis of `len`; `None` for the fill value.
    pub(crate) fn source(self, at: isize, len: usize) -> Option<usize> {
        let mirrored = |period: usize, back: usize| {
            let at = at.rem_euclid(period.max(1) as isize) as usize;
            if at < len { at } else { back - at }
        };
        match self {
            Self::Constant => usize::try_from(at).ok().filter(|&at| at < len),
            Self::Edge => Some(at.clamp(0, len as isize - 1) as usize),
            Self::Reflect => Some(mirrored(2 * len - 2, 2 * len - 2)),
            Self::Symmetric => Some(mirrored(2 * len, 2 * len - 1)),
        }
    }
}

/// A resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub to: Size,
    pub filter: Interpolation,
    pub antialias: bool,
    /// Whether masks take the pixel at each new one's corner, and not that at its centre.
    pub mask_corners: bool,
}

/// What stands where there was no pixel.
#[derive(Clone, Copy)]
pub struct Fill<'a> {
    /// One value, or one for each channel.
    pub image: &'a [f64],
    pub mask: f64,
}

impl<'a> Fill<'a> {
    pub fn new(image: &'a [f64], mask: f64) -> Self {
        Self { image, mask }
    }
}

/// One change of geometry.
#[derive(Clone, Copy)]
pub enum Move<'a> {
    Crop(Rect),
    /// A crop that reaches beyond the edges.
    Pad {
        top: isize,
        left: isize,
        size: Size,
        mode: PaddingMode,
        fill: Fill<'a>,
    },
    Resize(Scale),
    Warp(crate::warp::Warp<'a>),
    Flip {
        horizontal: bool,
    },
}

impl<'a> Move<'a> {
    /// The crop of `size` at `(top, left)` from an image of size `from`, padded if it must be.
    pub fn window(from: Size, (top, left): (isize, isize), size: Size, mode: PaddingMode, fill: Fill<'a>) -> Self {
        match (usize::try_from(top), usize::try_from(left)) {
            (Ok(top), Ok(left)) if top + size.0 <= from.0 && left + size.1 <= from.1 => {
                Self::Crop(Rect { top, left, height: size.0, width: size.1 })
            }
            _ => Self::Pad { top, left, size, mode, fill },
        }
    }

    /// The size that it leaves of an image of size `from`.
    pub fn size(&self, from: Size) -> Size {
        match self {
            Self::Crop(rect) => rect.size(),
            Self::Pad { size, .. } => *size,
            Self::Resize(scale) => scale.to,
            Self::Warp(warp) => warp.size,
            Self::Flip { .. } => from,
        }
    }
}
