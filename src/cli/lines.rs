//! Cuts input that arrives in pieces into lines.
//!
//! A line ends with LF or CRLF, or with the input. A UTF-8 byte order mark before the first is dropped.
//! All other bytes pass through.

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const READ_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the next line starts.
    start: usize,
    /// There is no line end between `start` and here.
    searched: usize,
    number: u64,
}

impl Lines {
    /// Where to append more input.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..self.start);
        self.searched -= std::mem::take(&mut self.start);
        self.buffer.reserve(READ_BYTES);
        &mut self.buffer
    }

    /// The next line with its number, from 1. One without an end counts only once the input `has_ended`.
    pub fn next(&mut self, has_ended: bool) -> Option<(u64, &[u8])> {
        let (start, filled) = (self.start, self.buffer.len());
        let (end, next) = match memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            Some(at) => (self.searched + at, self.searched + at + 1),
            None if has_ended && start < filled => (filled, filled),
            None => {
                self.searched = filled;
                return None;
            }
        };
        (self.start, self.searched) = (next, next);
        self.number += 1;
        let mut line = &self.buffer[start..end];
        if next > end {
            line = line.strip_suffix(b"\r").unwrap_or(line);
        }
        if self.number == 1 {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        // An empty file that was saved with a mark is still empty.
        (next > end || !line.is_empty()).then_some((self.number, line))
    }

    /// The number of the line that has not ended yet, and its size so far.
    pub fn unfinished(&self) -> (u64, usize) {
        (self.number + 1, self.buffer.len() - self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_input_is_saved_or_cut() {
        let cases: [(&[u8], &[&[u8]]); 7] = [
            (b"one\n\n\xff\0 \n", &[b"one", b"", b"\xff\0 "]),
            (b"one\r\n\r\ntwo\r\n", &[b"one", b"", b"two"]),
            (b"one\ntwo", &[b"one", b"two"]),
            (b"\xef\xbb\xbfone\n\xef\xbb\xbftwo", &[b"one", b"\xef\xbb\xbftwo"]),
            (b"a\rb\r", &[b"a\rb\r"]),
            (b"\xef\xbb\xbf", &[]),
            (b"", &[]),
        ];
        for (input, expected) in cases {
            for size in 1..=input.len().max(1) {
                let (mut lines, mut found) = (Lines::default(), Vec::new());
                for piece in input.chunks(size).chain([&[][..]]) {
                    lines.buffer().extend(piece);
                    while let Some((number, line)) = lines.next(piece.is_empty()) {
                        found.push(line.to_vec());
                        assert_eq!(number, found.len() as u64);
                    }
                }
                assert_eq!(found, expected, "{input:?} in pieces of {size}");
            }
        }
    }
}
