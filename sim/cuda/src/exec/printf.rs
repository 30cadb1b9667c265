//! Formats a device `printf`. As in CUDA, the host's C library does each conversion.

use std::ffi::{CString, c_char, c_int};

/// Widths and precisions are capped at this, so that a wild one cannot exhaust the host.
const MAX_WIDTH: i32 = 1 << 20;

/// Returns the text and the number of arguments. `load` reads so many bytes at a device address.
pub fn format<E>(
    load: impl FnMut(u64, u8) -> Result<u64, E>,
    format: u64,
    arguments: u64,
) -> Result<(Vec<u8>, u64), E> {
    let mut reader = Reader { load, next: arguments, count: 0 };
    let format = reader.string(format, usize::MAX)?;
    let (mut text, mut rest) = (Vec::new(), format.as_bytes());
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        rest = &rest[percent + 1..];
        let before = rest;
        match reader.conversion(&mut rest)? {
            Some(converted) => text.extend(converted),
            None => text.extend([b"%", &before[..before.len() - rest.len()]].concat()),
        }
    }
    text.extend(rest);
    Ok((text, reader.count))
}

struct Reader<F> {
    load: F,
    next: u64,
    count: u64,
}

enum Value {
    Integer(u64),
    Float(f64),
    Text(CString),
}

impl<E, F: FnMut(u64, u8) -> Result<u64, E>> Reader<F> {
    /// Arguments lie one after another, each aligned to its size.
    fn argument(&mut self, size: u8) -> Result<u64, E> {
        let address = self.next.wrapping_add(self.next.wrapping_neg() % u64::from(size));
        (self.next, self.count) = (address.wrapping_add(size.into()), self.count + 1);
        (self.load)(address, size)
    }

    fn string(&mut self, address: u64, limit: usize) -> Result<CString, E> {
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            match (self.load)(address.wrapping_add(bytes.len() as u64), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(CString::new(bytes).expect("reading stops at a NUL"))
    }

    fn number(&mut self, rest: &mut &[u8]) -> Result<i32, E> {
        let number = match rest.strip_prefix(b"*") {
            Some(after) => {
                *rest = after;
                self.argument(4)? as i32
            }
            None => take(rest, b"0123456789")
                .bytes()
                .fold(0, |sum, digit| MAX_WIDTH.min(10 * sum + i32::from(digit - b'0'))),
        };
        Ok(number.clamp(-MAX_WIDTH, MAX_WIDTH))
    }

    /// Consumes what follows a `%`. `None` if it is no conversion, and should be printed as it is.
    fn conversion(&mut self, rest: &mut &[u8]) -> Result<Option<Vec<u8>>, E> {
        let flags = take(rest, b"-+ #0");
        let width = self.number(rest)?;
        let precision = if take(rest, b".").is_empty() { -1 } else { self.number(rest)? };
        let given = take(rest, b"hlzjt");
        let Some(&letter) = rest.split_off_first() else { return Ok(None) };
        let (length, value) = match (letter, given) {
            (b'%', _) => return Ok(Some(b"%".into())),
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', "" | "h" | "hh") => {
                (given, Value::Integer(self.argument(4)?))
            }
            (b'd' | b'i' | b'o' | b'u' | b'x' | b'X', _) => ("ll", Value::Integer(self.argument(8)?)),
            (b'c', _) => ("", Value::Integer(self.argument(4)?)),
            (b'p', _) => ("", Value::Integer(self.argument(8)?)),
            (b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G', _) => {
                ("", Value::Float(f64::from_bits(self.argument(8)?)))
            }
            (b's', _) => match self.argument(8)? {
                0 => ("", Value::Text(c"(null)".into())),
                address => {
                    ("", Value::Text(self.string(address, precision.try_into().unwrap_or(usize::MAX))?))
                }
            },
            _ => return Ok(None),
        };
        let specification = format!("%{flags}*.*{length}{}\0", char::from(letter));
        Ok(Some(host_format(&specification, width, precision, &value)))
    }
}

/// Consumes the leading bytes that are in `set`, which is ASCII.
fn take<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a str {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    *rest = after;
    str::from_utf8(taken).unwrap_or_default()
}

fn host_format(specification: &str, width: c_int, precision: c_int, value: &Value) -> Vec<u8> {
    let print = |buffer: &mut [u8]| {
        let (to, size, format) =
            (buffer.as_mut_ptr().cast::<c_char>(), buffer.len(), specification.as_ptr().cast());
        // SAFETY: `conversion` ends the specification with a NUL, and makes it take a width, a
        // precision and this kind of value. An `int` is passed as the low half of a 64-bit argument.
        let length = unsafe {
            match value {
                Value::Integer(bits) => libc::snprintf(to, size, format, width, precision, *bits),
                Value::Float(number) => libc::snprintf(to, size, format, width, precision, *number),
                Value::Text(text) => libc::snprintf(to, size, format, width, precision, text.as_ptr()),
            }
        };
        length.max(0) as usize
    };
    let mut buffer = vec![0; print(&mut []) + 1];
    let length = print(&mut buffer);
    buffer.truncate(length);
    buffer
}
