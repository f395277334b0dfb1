//! Follows a page's drawing instructions far enough to know where each glyph lies.

use super::encoding::{plain, text_string};
use super::font::Font;
use super::lines::{Lines, Place};
use crate::limits::{Budget, Result};
use hayro_syntax::content::{Instruction, UntypedIter};
use hayro_syntax::object::{self, Array, Dict, Name, Object, Stream};
use hayro_syntax::page::{Page, Resources};
use std::collections::HashMap;
use std::mem::take;

/// Forms may draw each other in a circle.
const MAX_FORM_DEPTH: usize = 16;
/// Put after the content as an operator, because the parser stops at a fault without saying so.
const END_MARK: &[u8] = b"EndOfContent";
/// A page with no text and more curves than this may have its letters drawn as outlines.
const MANY_CURVES: usize = 50;
const DAMAGED: &str = "has content that cannot be read";

#[derive(Clone, Copy)]
struct Matrix([f64; 6]);

impl Matrix {
    const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    fn then(self, next: Self) -> Self {
        let ([a, b, c, d, e, f], [g, h, i, j, k, l]) = (self.0, next.0);
        Self([a * g + b * i, a * h + b * j, c * g + d * i, c * h + d * j, e * g + f * i + k, e * h + f * j + l])
    }

    fn moved(self, x: f64, y: f64) -> Self {
        let [a, b, c, d, e, f] = self.0;
        Self([a, b, c, d, x * a + y * c + e, x * b + y * d + f])
    }
}

/// What `q` saves and `Q` restores.
#[derive(Clone, Copy)]
struct State {
    transform: Matrix,
    text: Matrix,
    line_start: Matrix,
    font: Option<usize>,
    size: f64,
    character_spacing: f64,
    word_spacing: f64,
    stretch: f64,
    leading: f64,
}

const START: State = State {
    transform: Matrix::IDENTITY,
    text: Matrix::IDENTITY,
    line_start: Matrix::IDENTITY,
    font: None,
    size: 1.0,
    character_spacing: 0.0,
    word_spacing: 0.0,
    stretch: 1.0,
    leading: 0.0,
};

pub struct Drawn {
    pub lines: Vec<String>,
    /// What is said of the page, such as `has an image and no text`.
    pub gap: Option<&'static str>,
}

#[derive(Default)]
struct Seen {
    gap: Option<&'static str>,
    has_image: bool,
    curves: usize,
    open_marks: usize,
    /// The text that stands for all the glyphs of a marked span, and how many marks are open at the span's start.
    actual_text: Option<(String, usize)>,
}

pub struct Interpreter<'a> {
    budget: &'a Budget,
    fonts: Vec<Font>,
    /// By the bytes of the font's dictionary.
    font_indexes: HashMap<Vec<u8>, usize>,
    lines: Lines,
    state: State,
    seen: Seen,
}

fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
}

impl<'a> Interpreter<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        let (fonts, font_indexes, lines, seen) = Default::default();
        Self { budget, fonts, font_indexes, lines, state: START, seen }
    }

    pub fn run_page(&mut self, page: &Page) -> Result<Drawn> {
        let streams = match page.raw().get::<Array>("Contents") {
            Some(streams) => streams.filter_iter::<Object>().map(Object::into_stream).collect(),
            None if page.raw().get_ref("Contents").is_some() => vec![page.raw().get("Contents")],
            None => Vec::new(),
        };
        self.state = START;
        self.run(&streams, &[page.resources()])?;
        let (seen, lines) = (take(&mut self.seen), self.lines.take());
        let gap = match lines.is_empty() {
            true if seen.has_image => Some("has an image and no text"),
            true if seen.curves > MANY_CURVES => Some("has drawings and no text"),
            _ if lines.iter().any(|line| line.contains(is_right_to_left)) => {
                Some("has right-to-left text, which may be out of order here")
            }
            _ => None,
        };
        Ok(Drawn { lines, gap: seen.gap.or(gap) })
    }

    /// `scopes` has the resources of the innermost form first, and the page's last.
    fn run(&mut self, streams: &[Option<Stream>], scopes: &[&Resources]) -> Result<()> {
        let mut content = Vec::new();
        for stream in streams {
            match stream.as_ref().and_then(|stream| stream.decoded().ok()) {
                Some(bytes) => content.extend_from_slice(&bytes),
                None => self.seen.gap = Some(DAMAGED),
            }
            content.push(b'\n');
        }
        content.extend_from_slice(END_MARK);
        self.budget.charge_unpacked(content.len() as u64)?;
        let (mut instructions, mut saved) = (UntypedIter::new(&content), Vec::new());
        while let Some(instruction) = instructions.next() {
            match &**instruction.operator {
                b"q" => saved.push(self.state),
                b"Q" => self.state = saved.pop().unwrap_or(self.state),
                END_MARK => return Ok(()),
                _ => self.obey(&instruction, scopes)?,
            }
        }
        self.seen.gap = Some(DAMAGED);
        Ok(())
    }

    fn obey(&mut self, instruction: &Instruction, scopes: &[&Resources]) -> Result<()> {
        let number = |index| match instruction.operands().nth(index) {
            Some(Object::Number(number)) => number.as_f64(),
            _ => 0.0,
        };
        let (first, last) = (instruction.operands().next(), instruction.operands().last());
        let state = &mut self.state;
        match (&**instruction.operator, first, last) {
            (b"cm", ..) => state.transform = Matrix(std::array::from_fn(number)).then(state.transform),
            (b"BT", ..) => (state.text, state.line_start) = (Matrix::IDENTITY, Matrix::IDENTITY),
            (b"Tm", ..) => {
                state.line_start = Matrix(std::array::from_fn(number));
                state.text = state.line_start;
            }
            (b"Td", ..) => self.start_line(number(0), number(1)),
            (b"TD", ..) => {
                state.leading = -number(1);
                self.start_line(number(0), number(1));
            }
            (b"T*", ..) => self.start_line(0.0, -self.state.leading),
            (b"TL", ..) => state.leading = number(0),
            (b"Tc", ..) => state.character_spacing = number(0),
            (b"Tw", ..) => state.word_spacing = number(0),
            (b"Tz", ..) => state.stretch = number(0) / 100.0,
            (b"Tf", Some(Object::Name(name)), _) => {
                self.set_font(scopes.iter().find_map(|scope| scope.get_font(name)).unwrap_or_default(), number(1));
            }
            (b"Tj", _, Some(Object::String(bytes))) => self.show(bytes)?,
            (operator @ (b"'" | b"\""), _, Some(Object::String(bytes))) => {
                if operator == b"\"" {
                    (state.word_spacing, state.character_spacing) = (number(0), number(1));
                }
                self.start_line(0.0, -self.state.leading);
                self.show(bytes)?;
            }
            (b"TJ", _, Some(Object::Array(items))) => {
                for item in items.filter_iter::<Object>() {
                    match item {
                        Object::String(bytes) => self.show(&bytes)?,
                        Object::Number(back) => self.advance(-back.as_f64() / 1000.0 * self.state.size),
                        _ => {}
                    }
                }
            }
            (b"Do", Some(Object::Name(name)), _) => match scopes.iter().find_map(|scope| scope.get_x_object(name)) {
                Some(object) => self.draw(object, scopes)?,
                None => self.seen.gap = Some(DAMAGED),
            },
            (b"BMC" | b"BDC", _, properties) => self.open_mark(properties),
            (b"EMC", ..) => {
                self.seen.actual_text.take_if(|(_, level)| *level == self.seen.open_marks);
                self.seen.open_marks = self.seen.open_marks.saturating_sub(1);
            }
            (b"BI", ..) => self.seen.has_image = true,
            (b"c", ..) => self.seen.curves += 1,
            _ => {}
        }
        Ok(())
    }

    fn open_mark(&mut self, properties: Option<&Object>) {
        self.seen.open_marks += 1;
        if let (Some(Object::Dict(properties)), None) = (properties, &self.seen.actual_text) {
            let text = properties.get::<object::String>("ActualText").map(|text| plain(&text_string(&text)));
            self.seen.actual_text = text.map(|text| (text, self.seen.open_marks));
        }
    }

    fn draw(&mut self, object: Stream, scopes: &[&Resources]) -> Result<()> {
        if object.dict().get::<Name>("Subtype").as_deref() == Some(b"Image") {
            self.seen.has_image = true;
        } else if scopes.len() > MAX_FORM_DEPTH {
            self.seen.gap = Some(DAMAGED);
        } else {
            let (outer, own) = (self.state, Resources::new(object.dict().get("Resources").unwrap_or_default()));
            self.state.transform = object.dict().get("Matrix").map_or(Matrix::IDENTITY, Matrix).then(outer.transform);
            self.run(&[Some(object)], &[&[&own], scopes].concat())?;
            self.state = outer;
        }
        Ok(())
    }

    /// Viewers show a missing font as Helvetica, which is also what an empty dictionary gives.
    fn set_font(&mut self, font: Dict, size: f64) {
        let index = self.font_indexes.get(font.data()).copied().unwrap_or_else(|| {
            self.font_indexes.insert(font.data().to_vec(), self.fonts.len());
            self.fonts.push(Font::new(&font));
            self.fonts.len() - 1
        });
        (self.state.font, self.state.size) = (Some(index), size);
    }

    fn start_line(&mut self, x: f64, y: f64) {
        self.state.line_start = self.state.line_start.moved(x, y);
        self.state.text = self.state.line_start;
    }

    fn advance(&mut self, distance: f64) {
        let state = &mut self.state;
        state.text = match state.font.is_some_and(|index| self.fonts[index].is_vertical) {
            true => state.text.moved(0.0, distance),
            false => state.text.moved(distance * state.stretch, 0.0),
        };
    }

    fn show(&mut self, mut bytes: &[u8]) -> Result<()> {
        if self.state.font.is_none() {
            self.set_font(Dict::empty(), self.state.size);
        }
        let (state, index) = (self.state, self.state.font.unwrap_or(0));
        let Font { is_vertical, scale, .. } = self.fonts[index];
        let [a, b, c, d, mut x, mut y] = state.text.then(state.transform).0;
        let (along, across) = if is_vertical { ((-c, -d), (a, b)) } else { ((a, b), (c, d)) };
        let length = along.0.hypot(along.1).copysign(state.size * state.stretch);
        let (direction, size) =
            ((along.0 / length, along.1 / length), across.0.hypot(across.1) * state.size.abs() * scale);
        while !bytes.is_empty() {
            let (glyph, used) = self.fonts[index].next_glyph(bytes);
            let spacing = state.character_spacing + if bytes[..used] == *b" " { state.word_spacing } else { 0.0 };
            bytes = &bytes[used..];
            self.advance(if is_vertical { -state.size } else { glyph.width * state.size } + spacing);
            let [.., end_x, end_y] = self.state.text.then(state.transform).0;
            let actual = self.seen.actual_text.as_mut().map(|(text, _)| take(text));
            if actual.is_none() && glyph.is_guess {
                self.seen.gap = Some("has a font that does not say which characters it draws");
            }
            let text = actual.as_deref().unwrap_or(&glyph.text);
            // Some writers make the gap between words or cells from spacing alone.
            let kept = if spacing > state.size.abs() * scale { glyph.width * state.size * state.stretch } else { 0.0 };
            let end = if kept > 0.0 { (x + along.0 * kept, y + along.1 * kept) } else { (end_x, end_y) };
            self.lines.add(text, Place { start: (x, y), end, direction, size });
            (x, y) = (end_x, end_y);
        }
        Ok(())
    }
}
