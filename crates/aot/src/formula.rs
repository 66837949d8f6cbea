//! Parses a manifest's formulas for grid sizes and rules. Their syntax is a small subset of Python's expressions.

use waveport_aot_pack::{Expression, Operator, Value};

use crate::document::At;
use crate::error::{Error, Result};

const MAX_LENGTH: usize = 400;

const COMPARISONS: [(&str, Operator); 6] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("<", Operator::Less),
    (">", Operator::Greater),
];
const FUNCTIONS: [(&str, Operator); 3] =
    [("cdiv", Operator::CeilingDivide), ("min", Operator::Min), ("max", Operator::Max)];

/// Compile-time values by name. Of two with one name, the last counts.
pub type Settings = Vec<(String, Value)>;

pub fn setting<'a>(settings: &'a [(String, Value)], name: &str) -> Option<&'a Value> {
    settings.iter().rfind(|(known, _)| known == name).map(|(_, value)| value)
}

/// The names that a group of formulas may use.
#[derive(Clone, Default)]
pub struct Scope {
    /// The run-time integers, with their positions in a call.
    pub arguments: Vec<(String, usize)>,
    pub settings: Vec<String>,
    /// The strings that a setting can be. Each stands for its position here.
    pub texts: Vec<String>,
    /// The settings that were named, in the order of [`Expression::Constant`].
    used: Vec<At<String>>,
}

impl Scope {
    pub fn new(settings: Vec<String>, texts: Vec<String>) -> Self {
        Self { settings, texts, ..Self::default() }
    }

    pub fn parse(&mut self, formula: &At<String>) -> Result<Expression> {
        if formula.value.len() > MAX_LENGTH {
            return Err(formula.place.error(format_args!("a formula has at most {MAX_LENGTH} characters")));
        }
        let mut parser = Parser { scope: self, formula, rest: &formula.value, copied: 0 };
        let expression = parser.disjunction()?;
        if parser.token().is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
    }

    /// What its formulas are evaluated with.
    pub fn constants(&self, settings: &[(String, Value)]) -> Result<Vec<i64>> {
        let text = |text: &str| Ok(self.texts.iter().position(|known| known == text).map_or(-1, |it| it as i64));
        let number = |At { value: name, place }: &At<String>| match setting(settings, name) {
            Some(Value::Bool(value)) => Ok(i64::from(*value)),
            Some(Value::Integer(value)) => Ok(*value),
            Some(Value::Text(value)) => text(value),
            Some(Value::Type(element)) => text(element.name()),
            Some(Value::Float(_)) => Err(place.error(format_args!("`{name}` is a float, and formulas have none"))),
            None => Err(place.error(format_args!("`{name}` has no value in one of the configurations"))),
        };
        self.used.iter().map(number).collect()
    }
}

struct Parser<'a> {
    scope: &'a mut Scope,
    formula: &'a At<String>,
    rest: &'a str,
    /// How often a comparison has repeated an operand. Nested, that would grow without bound.
    copied: usize,
}

impl<'a> Parser<'a> {
    /// The next one, which is empty at the end.
    fn token(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
        let length = match self.rest.chars().next() {
            None => 0,
            Some(quote @ ('\'' | '"')) => self.rest[1..].find(quote).map_or(1, |end| end + 2),
            Some(first) if is_word(first) => self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()),
            _ if ["==", "!=", "<=", ">=", "//"].iter().any(|pair| self.rest.starts_with(pair)) => 2,
            Some(first) => first.len_utf8(),
        };
        &self.rest[..length]
    }

    fn take(&mut self, token: &str) -> bool {
        let is_next = self.token() == token;
        self.rest = &self.rest[if is_next { token.len() } else { 0 }..];
        is_next
    }

    fn take_operator(&mut self, operators: &[(&str, Operator)]) -> Option<Operator> {
        operators.iter().find(|(token, _)| self.take(token)).map(|&(_, operator)| operator)
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&mut self, what: &str) -> Error {
        let found = if self.token().is_empty() { "the end".to_owned() } else { format!("`{}`", self.token()) };
        let error = self.formula.place.error(format_args!("in `{}`: expected {what}, not {found}", self.formula.value));
        error.help("formulas have + - * // %, comparisons, in, and, or, not, cdiv, min and max, as in Python")
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let mut left = operand(self)?;
        while let Some(operator) = self.take_operator(operators) {
            left = operator.of(left, operand(self)?);
        }
        Ok(left)
    }

    fn disjunction(&mut self) -> Result<Expression> {
        self.chain(&[("or", Operator::Or)], |parser| parser.chain(&[("and", Operator::And)], Self::negation))
    }

    fn negation(&mut self) -> Result<Expression> {
        if self.take("not") { Ok(not(self.negation()?)) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Result<Expression> {
        let mut left = self.sum()?;
        if self.take("not") {
            return Ok(not(self.expect("in").and_then(|()| self.membership(&left))?));
        }
        if self.take("in") {
            return self.membership(&left);
        }
        let mut links = Vec::new();
        while let Some(operator) = self.take_operator(&COMPARISONS) {
            let right = self.sum()?;
            links.push(operator.of(left, self.copy(&right)?));
            left = right;
        }
        Ok(links.into_iter().reduce(|a, b| Operator::And.of(a, b)).unwrap_or(left))
    }

    fn membership(&mut self, left: &Expression) -> Result<Expression> {
        let closing = if self.take("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let mut any = Operator::Equal.of(self.copy(left)?, self.sum()?);
        while self.take(",") && self.token() != closing {
            any = Operator::Or.of(any, Operator::Equal.of(self.copy(left)?, self.sum()?));
        }
        self.expect(closing).map(|()| any)
    }

    fn copy(&mut self, operand: &Expression) -> Result<Expression> {
        fn size(expression: &Expression) -> usize {
            if let Expression::Apply(_, operands) = expression { operands.iter().map(size).sum() } else { 1 }
        }
        self.copied += size(operand);
        if self.copied > 10 * MAX_LENGTH { Err(self.expected("fewer nested comparisons")) } else { Ok(operand.clone()) }
    }

    fn sum(&mut self) -> Result<Expression> {
        const PRODUCTS: [(&str, Operator); 3] =
            [("*", Operator::Multiply), ("//", Operator::FloorDivide), ("%", Operator::Modulo)];
        self.chain(&[("+", Operator::Add), ("-", Operator::Subtract)], |parser| parser.chain(&PRODUCTS, Self::atom))
    }

    fn atom(&mut self) -> Result<Expression> {
        if self.take("-") {
            return Ok(Operator::Subtract.of(Expression::Number(0), self.atom()?));
        }
        if self.take("(") {
            let inner = self.disjunction()?;
            return self.expect(")").map(|()| inner);
        }
        let token = self.token();
        let is_text = token.len() > 1 && token.starts_with(['\'', '"']);
        let number = match token {
            "True" | "true" => Some(1),
            "False" | "false" => Some(0),
            _ => token.parse().ok(),
        };
        if number.is_none() && !is_text && !token.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return Err(self.expected("a name, an integer or a string"));
        }
        self.take(token);
        let at = |text: &str| self.formula.place.with(text.to_owned());
        if is_text {
            let position =
                at(&token[1..token.len() - 1]).among("value", self.scope.texts.iter().map(String::as_str))?;
            return Ok(Expression::Number(position as i64));
        }
        let name = at(token.trim_start_matches("triton."));
        match number {
            Some(number) => Ok(Expression::Number(number)),
            None if self.take("(") => self.call(&name),
            None => self.name(name),
        }
    }

    fn call(&mut self, function: &At<String>) -> Result<Expression> {
        let operator = FUNCTIONS[function.among("function", FUNCTIONS.map(|(name, _)| name))?].1;
        let first = self.disjunction()?;
        self.expect(",")?;
        let second = self.disjunction()?;
        self.expect(")").map(|()| operator.of(first, second))
    }

    fn name(&mut self, name: At<String>) -> Result<Expression> {
        let Scope { arguments, settings, used, .. } = &mut *self.scope;
        let known = arguments.iter().map(|(name, _)| name).chain(settings.iter()).map(String::as_str);
        if let Some((_, position)) = arguments.get(name.among("name", known)?) {
            return Ok(Expression::Argument(*position));
        }
        let position = used.iter().position(|known| known.value == name.value).unwrap_or(used.len());
        used.extend((position == used.len()).then_some(name));
        Ok(Expression::Constant(position))
    }
}

fn not(operand: Expression) -> Expression {
    Operator::Equal.of(operand, Expression::Number(0))
}
