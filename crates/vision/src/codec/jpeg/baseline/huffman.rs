//! The coefficients of a block, of which only the first few are worked out. The rest are passed over, several at a time.

/// The bits that are looked up at once.
const WINDOW: u32 = 11;
/// A step that leaves the block from anywhere.
const END: u8 = 128;

/// A table as the file has it: the number of codes of each length from 1 to 16, and then their symbols.
#[derive(Clone, Copy)]
pub struct Codes<'a>(&'a [u8]);

impl<'a> Codes<'a> {
    /// Takes one off `bytes`, unless it has more codes than its lengths allow.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let counts = bytes.get(..16)?;
        counts.iter().try_fold(1u32, |free, &count| (2 * free).checked_sub(count.into()))?;
        bytes.split_off(..16 + counts.iter().map(|&count| usize::from(count)).sum::<usize>()).map(Self)
    }

    pub fn symbols(&self) -> &'a [u8] {
        &self.0[16..]
    }
}

/// What a code stands for.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Symbol {
    /// The bits of the code and of the value after it, or zero for no code.
    bits: u8,
    /// Those of the value.
    size: u8,
    /// How many coefficients further on the next one is.
    step: u8,
}

impl Symbol {
    fn new(len: usize, byte: u8) -> Self {
        let (zeros, size) = (byte >> 4, byte & 15);
        Self { bits: len as u8 + size, size, step: if size == 0 && zeros < 15 { END } else { zeros + 1 } }
    }
}

/// All the codes that lie within a window, as one.
#[derive(Clone, Copy, Default)]
#[repr(align(2))]
struct Leap {
    bits: u8,
    /// Their steps together. That is 64 if the first code is too long, which no block has room for.
    step: u8,
}

pub struct Table {
    pub made_from: Vec<u8>,
    short: [Symbol; 1 << WINDOW],
    leaps: [Leap; 1 << WINDOW],
    /// The longer codes in order, each with the first 16 bits that are beyond it.
    long: Vec<(u32, Symbol)>,
}

impl Default for Table {
    fn default() -> Self {
        Self { made_from: Vec::new(), short: [Symbol::default(); _], leaps: [Leap::default(); _], long: Vec::new() }
    }
}

impl Table {
    /// Most files have the same codes as the one before, which then costs nothing.
    pub fn load(&mut self, codes: Codes, with_leaps: bool) {
        if self.made_from == codes.0 {
            return;
        }
        *self = Self { made_from: codes.0.to_vec(), ..Self::default() };
        let lengths = (1..=16).flat_map(|len| std::iter::repeat_n(len, codes.0[len - 1].into()));
        let mut start = 0;
        for (len, &byte) in lengths.zip(codes.symbols()) {
            let (symbol, end) = (Symbol::new(len, byte), start + (1 << (16 - len)));
            if len as u32 <= WINDOW {
                self.short[start >> (16 - WINDOW)..end >> (16 - WINDOW)].fill(symbol);
            } else {
                self.long.push((end as u32, symbol));
            }
            start = end;
        }
        if with_leaps {
            self.leaps = std::array::from_fn(|window| self.leap(window));
        }
    }

    fn leap(&self, window: usize) -> Leap {
        let (mut bits, mut step) = (0, 0);
        while step < 32 {
            let next = self.short[(window << bits) % (1 << WINDOW)];
            if next.bits == 0 || u32::from(bits + next.bits - next.size) > WINDOW {
                break;
            }
            (bits, step) = (bits + next.bits, step + next.step);
        }
        Leap { bits, step: if bits == 0 { 64 } else { step } }
    }

    #[cold]
    fn find_long(&self, start: u32) -> Option<Symbol> {
        self.long.get(self.long.partition_point(|(end, _)| *end <= start)).map(|(_, symbol)| *symbol)
    }
}

/// A place in coded bytes that have no markers and no stuffing. Beyond their end come zeros.
#[derive(Clone, Copy, Default)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    /// The next `count` bits, from the top.
    held: u64,
    count: u32,
    /// Whether there were bits that are no code, or a coefficient beyond the end of its block.
    pub went_astray: bool,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// The bits that have been read.
    pub fn position(&self) -> usize {
        8 * self.next - self.count as usize
    }

    /// Goes to a [`position`](Self::position).
    pub fn seek(&mut self, position: usize) {
        (self.next, self.held, self.count) = (position / 8, 0, 0);
        self.fill();
        self.pass((position % 8) as u8);
    }

    /// Whether more was read than there is.
    pub fn ran_out(&self) -> bool {
        self.next - self.count as usize / 8 > self.bytes.len()
    }

    /// After this at least 56 bits are held. A leap takes at most 26, and a symbol 31.
    #[inline(always)]
    fn fill(&mut self) {
        #[cold]
        fn last(bytes: &[u8], next: usize) -> [u8; 8] {
            std::array::from_fn(|i| bytes.get(next + i).copied().unwrap_or(0))
        }
        let word = self.bytes.get(self.next..).and_then(|rest| rest.first_chunk().copied());
        self.held |= u64::from_be_bytes(word.unwrap_or_else(|| last(self.bytes, self.next))) >> self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    fn pass(&mut self, bits: u8) {
        self.held <<= bits;
        self.count -= u32::from(bits);
    }

    #[inline(always)]
    fn window(&self) -> usize {
        (self.held >> (64 - WINDOW)) as usize
    }

    /// The next value, and its step.
    #[inline(always)]
    fn read(&mut self, table: &Table) -> (i32, usize) {
        self.fill();
        let mut symbol = table.short[self.window()];
        if symbol.bits == 0 {
            let long = table.find_long((self.held >> 48) as u32);
            self.went_astray |= long.is_none();
            symbol = long.unwrap_or(Symbol::new(1, 0));
        }
        let all = (1 << symbol.size) - 1;
        let value = self.held.rotate_left(symbol.bits.into()) as i32 & all;
        self.pass(symbol.bits);
        (if value > all >> 1 { value } else { value - all }, symbol.step.into())
    }

    /// Reads a block into zeros, each coefficient to its place, and returns the change of the first. Its place must
    /// also be that of all numbers beyond 63.
    #[inline(always)]
    pub fn whole_block(&mut self, [dc, ac]: &[Table; 2], places: &[u8; 256], to: &mut [i16; 64]) -> i32 {
        let (change, mut k) = (self.read(dc).0, 1);
        let mut last = 0;
        while k < 64 {
            let step;
            (last, step) = self.read(ac);
            k += step;
            to[usize::from(places[(k - 1) % 256]) % 64] = last as i16;
        }
        self.went_astray |= k > 64 && last != 0;
        change
    }

    /// The next value from coefficient `k` on. Moves `k` past it.
    #[inline(always)]
    fn coefficient(&mut self, table: &Table, k: &mut usize) -> i32 {
        let (value, step) = self.read(table);
        *k += step;
        self.went_astray |= *k > 64 && value != 0;
        value
    }

    /// Reads a block, and returns the change of its first coefficient. `each` gets the other ones up to number `last`,
    /// and may get one more. The end of the block comes as a zero beyond number 63.
    #[inline(always)]
    pub fn block(&mut self, [dc, ac]: &[Table; 2], last: usize, mut each: impl FnMut(usize, i32)) -> i32 {
        let (change, mut k) = (self.read(dc).0, 1);
        while k <= last {
            let value = self.coefficient(ac, &mut k);
            each(k - 1, value);
        }
        while k < 64 {
            self.fill();
            let leap = ac.leaps[self.window()];
            // A block that uses its last coefficient has no code for its end, so that a leap could go too far.
            if k + usize::from(leap.step % END) < 64 {
                self.pass(leap.bits);
                k += usize::from(leap.step);
            } else {
                self.coefficient(ac, &mut k);
            }
        }
        change
    }
}
