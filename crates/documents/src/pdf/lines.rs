//! Turns glyphs into words and lines, by their places and in the order in which they are drawn.

use std::mem::take;
use std::ops::Range;

/// Gaps, as shares of the font's size. Kerning stays below them, and the space between table cells above.
const WORD_GAP: f64 = 0.13;
const LETTER_SPACING: Range<f64> = 0.1..0.5;
/// How far from the baseline a glyph may lie, as a superscript does.
const LINE_GAP: f64 = 0.6;

/// Where a glyph lies on the page.
#[derive(Clone, Copy)]
pub struct Place {
    pub start: (f64, f64),
    pub end: (f64, f64),
    /// The direction of writing, of length 1.
    pub direction: (f64, f64),
    pub size: f64,
}

#[derive(Default)]
pub struct Lines {
    text: String,
    /// Each glyph's end in `text`, and the gap before the glyph. That is None at the start of a line.
    glyphs: Vec<(usize, Option<f64>)>,
    last: Option<Place>,
    /// Whether the file draws its spaces. TeX, for one, only leaves gaps.
    draws_spaces: bool,
}

impl Lines {
    pub fn add(&mut self, text: &str, place: Place) {
        let gap = self.last.replace(place).and_then(|last| {
            let ((x, y), size) = (last.direction, last.size.max(place.size));
            let (right, up) = ((place.start.0 - last.end.0) / size, (place.start.1 - last.end.1) / size);
            let has_turned = x * place.direction.0 + y * place.direction.1 < 0.9;
            (!has_turned && (up * x - right * y).abs() < LINE_GAP).then_some(right * x + up * y)
        });
        self.draws_spaces |= text == " ";
        self.text.push_str(text);
        self.glyphs.push((self.text.len(), gap));
    }

    /// Ends the page.
    pub fn take(&mut self) -> Vec<String> {
        let (text, glyphs, mut start) = (take(&mut self.text), take(&mut self.glyphs), 0);
        self.last = None;
        let gap_at = |index: usize| glyphs.get(index).and_then(|glyph| glyph.1);
        let is_spaced = |index| gap_at(index).is_some_and(|gap| LETTER_SPACING.contains(&gap));
        let (mut lines, mut line) = (Vec::new(), String::new());
        for (index, &(end, gap)) in glyphs.iter().enumerate() {
            let glyph = &text[std::mem::replace(&mut start, end)..end];
            // Even gaps between letter after letter are a style, where spaces part the words.
            let is_style = || {
                let is_even =
                    |other| is_spaced(other) && gap_at(other).zip(gap).is_some_and(|(a, b)| (a - b).abs() < 0.15);
                self.draws_spaces && is_spaced(index) && (is_even(index + 1) || is_even(index.wrapping_sub(1)))
            };
            let has_space = line.is_empty() || line.ends_with(' ');
            match gap {
                None => lines.push(take(&mut line)),
                // A long step back starts another piece of text. A short one places an accent.
                Some(gap) if !(-1.5..WORD_GAP).contains(&gap) && !has_space && !is_style() => line.push(' '),
                Some(_) => {}
            }
            line.push_str(if line.is_empty() || line.ends_with(' ') { glyph.trim_start() } else { glyph });
        }
        lines.push(line);
        lines.iter_mut().for_each(|line| line.truncate(line.trim_end().len()));
        lines.retain(|line| !line.is_empty());
        lines
    }
}
