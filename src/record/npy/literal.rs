//! The few Python literals that a `.npy` header is made of.

use std::fmt;

/// Deeper than any dtype, and far from the end of the stack.
const MAX_DEPTH: usize = 64;

/// A literal. It displays as Python 3's `repr` does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    /// What lies between the quotes. Escapes are kept, so a name is written back as it came.
    Text(String),
    Integer(u64),
    Bool(bool),
    Tuple(Vec<Literal>),
    List(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

impl Literal {
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn shape(lengths: &[u64]) -> Self {
        Self::Tuple(lengths.iter().copied().map(Self::Integer).collect())
    }

    /// A field of a structure.
    pub fn entry(name: &str, descr: Self, shape: &[u64]) -> Self {
        let parts = [Self::Text(Self::escape(name)), descr].into_iter();
        Self::Tuple(
            parts
                .chain((!shape.is_empty()).then(|| Self::shape(shape)))
                .collect(),
        )
    }

    /// Any `name` as it may stand between quotes.
    pub fn escape(name: &str) -> String {
        let spell = |c: char| match c.is_ascii_control() || matches!(c, '\\' | '\'') {
            true => format!("\\x{:02x}", c as u8),
            false => c.to_string(),
        };
        name.chars().map(spell).collect()
    }

    /// Parses one literal, with nothing but white space around it.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser { rest: text };
        let literal = parser.literal(0)?;
        parser.rest.trim().is_empty().then_some(literal)
    }

    /// A dictionary's value.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Dict(entries) = self else {
            return None;
        };
        let entry = entries.iter().find(|(key, _)| *key == Self::text(name));
        entry.map(|(_, value)| value)
    }

    /// The lengths of a shape.
    pub fn dimensions(&self) -> Option<Vec<u64>> {
        let length = |item: &Self| match item {
            Self::Integer(length) => Some(*length),
            _ => None,
        };
        match self {
            Self::Tuple(items) => items.iter().map(length).collect(),
            _ => Some(vec![length(self)?]),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn literal(&mut self, depth: usize) -> Option<Literal> {
        let item = |parser: &mut Self| parser.literal(depth + 1);
        let entry = |parser: &mut Self| {
            let key = item(parser)?;
            parser.eat(":").then_some(())?;
            Some((key, item(parser)?))
        };
        if depth > MAX_DEPTH {
            None
        } else if self.eat("{") {
            self.sequence("}", entry).map(Literal::Dict)
        } else if self.eat("[") {
            self.sequence("]", item).map(Literal::List)
        } else if self.eat("(") {
            self.sequence(")", item).map(Literal::Tuple)
        } else if self.eat("True") {
            Some(Literal::Bool(true))
        } else if self.eat("False") {
            Some(Literal::Bool(false))
        } else if self.eat("'") || self.eat("u'") {
            self.text('\'')
        } else if self.eat("\"") || self.eat("u\"") {
            self.text('"')
        } else {
            self.integer()
        }
    }

    fn sequence<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.eat(end).then_some(())?;
                break;
            }
        }
        // A header may have tens of thousands of short lists.
        items.shrink_to_fit();
        Some(items)
    }

    fn text(&mut self, quote: char) -> Option<Literal> {
        let (text, rest) = self.rest.split_at(find_unescaped(self.rest, quote)?);
        self.rest = &rest[1..];
        Some(Literal::text(text))
    }

    fn integer(&mut self) -> Option<Literal> {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let value = self.rest[..self.rest.len() - rest.len()].parse().ok()?;
        // Python 2 marks long integers.
        self.rest = rest.strip_prefix('L').unwrap_or(rest);
        Some(Literal::Integer(value))
    }
}

fn find_unescaped(text: &str, quote: char) -> Option<usize> {
    let mut escaped = false;
    text.find(|c| {
        let found = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        found
    })
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let join = |items: &[Self]| {
            let items: Vec<_> = items.iter().map(Self::to_string).collect();
            items.join(", ")
        };
        match self {
            Self::Text(text) if find_unescaped(text, '\'').is_some() => write!(f, "\"{text}\""),
            Self::Text(text) => write!(f, "'{text}'"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Self::Tuple(items) => write!(f, "({})", join(items)),
            Self::List(items) => write!(f, "[{}]", join(items)),
            Self::Dict(entries) => {
                let entries: Vec<_> = entries.iter().map(|(k, v)| format!("{k}: {v}")).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}
