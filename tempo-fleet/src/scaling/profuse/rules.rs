//! The rule file: one statement to a line, as `default.rules` shows.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::{FromStr, SplitWhitespace};

use super::fuzzy::{self, Condition, Inputs, Rule, Term};

/// Brackets deeper than anybody writes, and far shallower than the stack.
const MAX_DEPTH: usize = 16;
/// Keeps the arithmetic finite.
const MAX_NUMBER: f64 = 1e6;

/// The variables, terms and rules of the fuzzy controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules(Vec<Rule>);

/// Why a rule file is refused.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {flaw}")]
pub struct RulesError {
    line: usize,
    flaw: String,
}

impl Rules {
    /// The text of the default rules, from which an operator can start.
    pub const BUILT_IN: &str = include_str!("default.rules");

    pub(super) fn infer(&self, inputs: Inputs) -> f64 {
        fuzzy::infer(&self.0, inputs)
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::BUILT_IN.parse().expect("the built-in rules are sound")
    }
}

impl FromStr for Rules {
    type Err = RulesError;

    fn from_str(text: &str) -> Result<Self, RulesError> {
        let mut file = File::default();
        let mut line = 1;
        for (number, statement) in (1..).zip(text.lines()) {
            line = number;
            let spaced = space_out(statement);
            let mut words = Words(spaced.split_whitespace().peekable());
            file.statement(&mut words).map_err(|flaw| RulesError { line, flaw })?;
        }
        if file.rules.is_empty() {
            return Err(RulesError { line, flaw: "the file ends without a rule".to_owned() });
        }
        Ok(Self(file.rules))
    }
}

/// Drops the comment and the letter case, and makes a word of each mark.
fn space_out(line: &str) -> String {
    let statement = line.split('#').next().unwrap_or_default().to_lowercase();
    ["(", ")", ":", ","]
        .iter()
        .fold(statement, |text, mark| text.replace(mark, &format!(" {mark} ")))
}

type Parsed<T> = Result<T, String>;
type Terms = HashMap<String, Term>;

/// What the lines so far have said.
#[derive(Default)]
struct File {
    has_version: bool,
    inputs: [Terms; Inputs::NAMES.len()],
    output: Terms,
    rules: Vec<Rule>,
}

impl File {
    fn statement(&mut self, words: &mut Words) -> Parsed<()> {
        if words.0.peek().is_none() {
            return Ok(());
        }
        if !self.has_version {
            if !(words.skip("version") && words.skip("1")) {
                return Err(words.expected("`version 1`"));
            }
            self.has_version = true;
        } else if words.skip("input") {
            let input = words.input()?;
            define(&mut self.inputs[input], Inputs::NAMES[input], words.terms(None, None)?)?;
        } else if words.skip("output") {
            words.expect("from")?;
            let from = words.number()?;
            words.expect("to")?;
            let to = words.number()?;
            define(&mut self.output, "output", words.terms(Some(from), Some(to))?)?;
        } else if words.skip("if") {
            let condition = self.any(words, 0)?;
            words.expect("then")?;
            self.rules.push(Rule { condition, outcome: words.term(&self.output, "output")? });
        } else {
            return Err(words.expected("`input`, `output` or `if`"));
        }
        match words.0.peek() {
            Some(_) => Err(words.expected("the end of the line")),
            None => Ok(()),
        }
    }

    fn any(&self, words: &mut Words, depth: usize) -> Parsed<Condition> {
        words.list("or", |words| self.all(words, depth)).map(Condition::Any)
    }

    fn all(&self, words: &mut Words, depth: usize) -> Parsed<Condition> {
        words.list("and", |words| self.clause(words, depth)).map(Condition::All)
    }

    fn clause(&self, words: &mut Words, depth: usize) -> Parsed<Condition> {
        if words.skip("(") {
            if depth == MAX_DEPTH {
                return Err(format!("brackets are more than {MAX_DEPTH} deep"));
            }
            let inner = self.any(words, depth + 1)?;
            return words.expect(")").map(|()| inner);
        }
        let input = words.input()?;
        words.expect("is")?;
        let negated = words.skip("not");
        let term = words.term(&self.inputs[input], Inputs::NAMES[input])?;
        let clause = Condition::Is { input, term };
        Ok(if negated { Condition::Not(Box::new(clause)) } else { clause })
    }
}

fn define(variable: &mut Terms, name: &str, terms: Terms) -> Parsed<()> {
    if !variable.is_empty() {
        return Err(format!("`{name}` is defined twice"));
    }
    *variable = terms;
    Ok(())
}

/// The rest of a line.
struct Words<'a>(Peekable<SplitWhitespace<'a>>);

impl<'a> Words<'a> {
    fn skip(&mut self, word: &str) -> bool {
        self.0.next_if_eq(&word).is_some()
    }

    fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.skip(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    fn expected(&mut self, what: &str) -> String {
        match self.0.peek() {
            Some(word) => format!("expected {what}, found `{word:.40}`"),
            None => format!("expected {what} before the end of the line"),
        }
    }

    /// Takes the next word, if `read` makes something of it.
    fn read<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = read(self.0.peek()?)?;
        self.0.next();
        Some(value)
    }

    fn list<T>(&mut self, joint: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.skip(joint) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn number(&mut self) -> Parsed<f64> {
        self.read(|word| word.parse().ok().filter(|number: &f64| number.abs() <= MAX_NUMBER))
            .ok_or_else(|| self.expected("a number such as 0.5, up to a million"))
    }

    fn name(&mut self) -> Parsed<&'a str> {
        self.read(|word| word.starts_with(char::is_alphabetic).then_some(word))
            .ok_or_else(|| self.expected("a term's name"))
    }

    fn input(&mut self) -> Parsed<usize> {
        self.read(|word| Inputs::NAMES.iter().position(|&name| name == word))
            .ok_or_else(|| self.expected(&format!("an input ({})", Inputs::NAMES.join(", "))))
    }

    fn term(&mut self, terms: &Terms, variable: &str) -> Parsed<Term> {
        self.read(|word| terms.get(word).copied()).ok_or_else(|| {
            let mut names: Vec<&str> = terms.keys().map(String::as_str).collect();
            names.sort_by(|&a, &b| terms[a].peak.total_cmp(&terms[b].peak));
            match names[..] {
                [] => format!("no line above defines `{variable}`"),
                _ => self.expected(&format!("a term of `{variable}` ({})", names.join(", "))),
            }
        })
    }

    /// Reads `: name peak, name peak`. The outer terms have their outer feet at `from` and `to`.
    fn terms(&mut self, from: Option<f64>, to: Option<f64>) -> Parsed<Terms> {
        self.expect(":")?;
        let peaks = self.list(",", |words| Ok((words.name()?, words.number()?)))?;
        let mut terms = Terms::new();
        let mut left = from;
        for (index, &(name, peak)) in peaks.iter().enumerate() {
            let right = peaks.get(index + 1).map(|next| next.1).or(to);
            if left.is_some_and(|left| left >= peak) || right.is_some_and(|right| right <= peak) {
                return Err(format!("the numbers must rise, and do not around `{name} {peak}`"));
            }
            if terms.insert(name.to_owned(), Term { left, peak, right }).is_some() {
                return Err(format!("two terms are named `{name}`"));
            }
            left = Some(peak);
        }
        Ok(terms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "version 1\ninput util: low 0, high 1\noutput from -1 to 2: hold 0, up 1\n";

    fn parse(line: &str) -> Result<Rules, RulesError> {
        format!("{HEAD}{line}").parse()
    }

    #[test]
    fn case_and_line_ends_do_not_matter() {
        let shouted = Rules::BUILT_IN.to_uppercase().replace('\n', " \r\n");
        assert_eq!(shouted.parse::<Rules>().unwrap(), Rules::default());
        assert_eq!(Rules::default().0.len(), 5);
    }

    #[test]
    fn and_binds_tighter_than_or() {
        let fires = |condition: &str| {
            parse(&format!("if {condition} then up")).unwrap().infer(Inputs::default()) > 0.5
        };
        assert!(fires("util is low or util is low and util is high"));
        assert!(!fires("(util is low or util is low) and util is high"));
    }

    #[test]
    fn a_flaw_is_named_with_its_line() {
        for (line, words) in [
            ("if util is hot then up", "a term of `util` (low, high), found `hot`"),
            ("if cpu is low then up", "found `cpu`"),
            ("if miss is low then up", "no line above defines `miss`"),
            ("if (util is low then up", "expected `)`"),
            ("if util is low then", "before the end of the line"),
            ("if util is low then up up", "expected the end of the line"),
            (&format!("if {}", "(".repeat(100_000)), "deep"),
            ("input util: low 0", "defined twice"),
            ("input miss: low 1, high 1", "must rise"),
            ("input miss: low 0, low 1", "two terms"),
            ("input miss: low nan", "a number"),
            ("input miss: low 0,5", "a term's name"),
            ("# nothing", "without a rule"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.starts_with("line 4: ") && error.contains(words), "{error}");
        }
        let error = "version 2".parse::<Rules>().unwrap_err().to_string();
        assert_eq!(error, "line 1: expected `version 1`, found `2`");
    }
}
