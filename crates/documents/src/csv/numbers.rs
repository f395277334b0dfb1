//! Which fields read as numbers, with a decimal point or a decimal comma.

/// What a field means under each decimal mark.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Readings {
    pub with_point: Option<f64>,
    pub with_comma: Option<f64>,
}

/// The decimal marks that some fields cannot do without.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    point: bool,
    comma: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

impl Marks {
    pub fn note(&mut self, mark: Mark) {
        *(if mark == Mark::Point { &mut self.point } else { &mut self.comma }) = true;
    }

    pub fn only(self) -> Option<Mark> {
        (self.point != self.comma).then_some(if self.point { Mark::Point } else { Mark::Comma })
    }

    pub fn is_mixed(self) -> bool {
        self.point && self.comma
    }
}

impl Readings {
    pub fn of(field: &str) -> Self {
        const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
        let field = field.trim_ascii();
        if field.as_bytes().first().is_none_or(u8::is_ascii_alphabetic) {
            return Self::default();
        }
        if field.len() < 16 && field.bytes().all(|byte| byte.is_ascii_digit()) {
            let number = field.parse().ok();
            return Self { with_point: number, with_comma: number };
        }
        let in_brackets = field.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let rest = in_brackets.unwrap_or(field);
        let rest = rest.strip_prefix(CURRENCIES).unwrap_or(rest).trim_start();
        let after_minus = rest.strip_prefix(['-', '−']).or(rest.strip_suffix('-'));
        let rest = after_minus.or(rest.strip_prefix('+')).unwrap_or(rest);
        let rest = rest.strip_prefix(CURRENCIES).or(rest.strip_suffix(CURRENCIES)).unwrap_or(rest);
        let percent = rest.strip_suffix('%');
        let digits = percent.unwrap_or(rest).trim();
        let sign = if in_brackets.is_some() || after_minus.is_some() { -1.0 } else { 1.0 };
        let read = |decimal, group| Some(sign * unsigned(digits, decimal, group, percent.is_some())?);
        Self { with_point: read('.', ','), with_comma: read(',', '.') }
    }

    pub fn with(self, mark: Mark) -> Option<f64> {
        if mark == Mark::Point { self.with_point } else { self.with_comma }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `whole` has groups of three, or the groups of two and a last three that are usual in India.
fn is_grouped(whole: &str, group: char) -> bool {
    let Some(mark) = whole.chars().find(|character| !character.is_ascii_digit()) else { return false };
    let (Some((first, _)), Some((before, last))) = (whole.split_once(mark), whole.rsplit_once(mark)) else {
        return false;
    };
    let has_middle = |size| before.split(mark).skip(1).all(|digits| digits.len() == size && is_digits(digits));
    [group, ' ', '\u{A0}', '\u{202F}', '\'', '’'].contains(&mark)
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && (last.len() == 3 && is_digits(last))
        && (has_middle(3) || mark == ',' && first.len() < 3 && has_middle(2))
}

fn unsigned(text: &str, decimal: char, group: char, is_percent: bool) -> Option<f64> {
    let (mantissa, exponent) = text.split_at(text.bytes().position(|it| it | 0x20 == b'e').unwrap_or(text.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || mantissa.ends_with(decimal) || !(is_digits(whole) || is_grouped(whole, group)) {
        return None;
    }
    let number = if decimal == '.' && is_digits(whole) && !is_percent {
        text.parse()
    } else {
        // An exponent moves the point exactly, where a division would round.
        let whole = whole.replace(|character: char| !character.is_ascii_digit(), "");
        [whole.as_str(), ".", fraction, exponent, if is_percent { "e-2" } else { "" }].concat().parse()
    };
    number.ok().filter(|number: &f64| number.is_finite())
}
