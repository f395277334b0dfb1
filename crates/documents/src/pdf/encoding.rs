//! From a PDF's bytes and glyph names to characters.

use encoding_rs::Encoding;
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use pdf_encoding::{MACEXPERT, MACROMAN, STANDARD, SYMBOL, WINANSI, ZDINGBAT, glyphname_to_unicode};

/// The flag of a font whose codes are its own affair.
const SYMBOLIC: u32 = 4;

/// A string outside a page's content, such as a field's value.
pub fn text_string(bytes: &[u8]) -> String {
    // Where PDFDocEncoding differs from Latin-1, from 0x80.
    const UPPER: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{FFFD}€";
    let character =
        |byte: &u8| byte.checked_sub(0x80).and_then(|it| UPPER.chars().nth(it.into())).unwrap_or((*byte).into());
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned(),
        None => bytes.iter().map(character).collect(),
    }
}

/// What a reader would type for a glyph's text.
pub fn plain(text: &str) -> String {
    let mut plain = String::new();
    for character in text.chars() {
        match character {
            'ﬀ'..='ﬆ' => {
                plain.push_str(["ff", "fi", "fl", "ffi", "ffl", "st", "st"][character as usize - 'ﬀ' as usize])
            }
            // Encodings give these to the ordinary hyphen and space.
            '\u{AD}' | '\u{2010}' | '\u{2011}' => plain.push('-'),
            _ if character.is_whitespace() => plain.push(' '),
            '\u{200B}' | '\u{FEFF}' => {}
            _ if character.is_control() => {}
            _ => plain.push(character),
        }
    }
    plain
}

/// By Adobe's rules, which also give `f_i`, `a.sc` and `uni20AC` their meaning.
fn text_of_glyph(name: &str) -> Option<String> {
    let component = |name: &str| {
        let code = |digits: &[u8]| char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?);
        match (glyphname_to_unicode(name), name.as_bytes()) {
            (Some(text), _) => Some(text.to_owned()),
            (None, [b'u', b'n', b'i', digits @ ..]) if digits.len() >= 4 => digits.chunks(4).map(code).collect(),
            (None, [b'u', digits @ ..]) if (4..=6).contains(&digits.len()) => code(digits).map(String::from),
            _ => None,
        }
    };
    name.split('.').next()?.split('_').map(component).collect()
}

/// The lines such as `dup 12 /fi put` at the start of an embedded Type 1 font.
fn built_in(descriptor: &Dict) -> Option<Vec<(u8, Option<String>)>> {
    let program = descriptor.get::<Stream>("FontFile")?.decoded().ok()?;
    let header = String::from_utf8_lossy(&program[..memchr::memmem::find(&program, b"eexec")?]);
    let entry = |text: &str| {
        let (code, rest) = text.split_once('/')?;
        Some((code.trim().parse().ok()?, text_of_glyph(rest.split_whitespace().next()?)))
    };
    Some(header.split("dup ").filter_map(entry).collect())
}

/// The text of each of a simple font's 256 codes, as far as its encoding tells.
pub fn simple_texts(font: &Dict, base_font: &str) -> Vec<Option<String>> {
    let encoding = font.get::<Dict>("Encoding").unwrap_or_default();
    let descriptor = font.get::<Dict>("FontDescriptor").unwrap_or_default();
    let named = font.get::<Name>("Encoding").or(encoding.get("BaseEncoding"));
    let own = built_in(&descriptor).filter(|_| named.is_none());
    let is_embedded = ["FontFile", "FontFile2", "FontFile3"].iter().any(|key| descriptor.contains_key(key));
    let base = match named.as_deref() {
        _ if base_font == "Symbol" => Some(&SYMBOL),
        _ if base_font == "ZapfDingbats" => Some(&ZDINGBAT),
        Some(b"WinAnsiEncoding") => Some(&WINANSI),
        Some(b"MacRomanEncoding") => Some(&MACROMAN),
        Some(b"MacExpertEncoding") => Some(&MACEXPERT),
        _ if own.as_ref().is_some_and(Vec::is_empty) => Some(&STANDARD),
        None if is_embedded && descriptor.get::<u32>("Flags").is_some_and(|flags| flags & SYMBOLIC != 0) => None,
        _ => Some(&STANDARD),
    };
    let mut texts = Vec::from_iter((0..=255).map(|code| base?.get(code).map(String::from)));
    // reportlab draws its bullets with this code, which WinAnsiEncoding leaves to the bullet.
    if named.as_deref() == Some(b"WinAnsiEncoding") {
        texts[127] = Some("•".into());
    }
    own.into_iter().flatten().for_each(|(code, text)| texts[usize::from(code)] = text);
    let mut code = 0;
    for entry in encoding.get::<Array>("Differences").unwrap_or_default().filter_iter::<Object>() {
        match (entry, texts.get_mut(code)) {
            (Object::Number(next), _) => code = next.as_i64() as usize,
            (Object::Name(name), Some(text)) => {
                *text = text_of_glyph(&String::from_utf8_lossy(&name));
                code += 1;
            }
            _ => {}
        }
    }
    texts
}
