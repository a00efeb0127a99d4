//! Why a rule cannot be evaluated, in the rule writer's words.

use weir_app::argument::Invalid;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the keyword `{0}` is not supported")]
    UnknownKeyword(String),
    #[error("the protocol `{0}` is not supported")]
    UnknownProtocol(String),
    #[error("{keyword}: {cause}")]
    In { keyword: String, cause: Box<Cause> },
    #[error("expected {expected}, found `{found}`")]
    Expected { expected: &'static str, found: String },
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("it needs a content before it, in the same buffer")]
    NoContent,
    #[error("{0} is shorter than its {1}-byte content, so the rule can never match")]
    ShorterThanContent(i64, usize),
    #[error("one content cannot have both depth or offset and distance or within")]
    AbsoluteAndRelative,
    #[error("`{0}` is neither a number nor the name of an earlier byte_extract or byte_math")]
    UndefinedVariable(String),
    #[error("more than {0} {1}")]
    TooMany(usize, &'static str),
    #[error("{0}")]
    Syntax(String),
    #[error("{0}, so the rule can never match")]
    NeverMatches(&'static str),
    #[error("{0}")]
    Misplaced(&'static str),
}

impl Cause {
    pub fn expected(expected: &'static str, found: &str) -> Self {
        Self::Expected { expected, found: found.to_owned() }
    }

    pub fn within(self, keyword: &str) -> Self {
        match self {
            Self::UnknownKeyword(_) => self,
            _ => Self::In { keyword: keyword.to_owned(), cause: Box::new(self) },
        }
    }
}

impl From<weir_rules::Cause> for Cause {
    fn from(cause: weir_rules::Cause) -> Self {
        Self::Syntax(cause.to_string())
    }
}

impl From<Invalid> for Cause {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::Expected { expected, found } => Self::Expected { expected, found },
            Invalid::NeverMatches(why) => Self::NeverMatches(why),
            Invalid::Unsupported(what) => Self::Unsupported(what),
        }
    }
}

pub type Result<T, E = Cause> = std::result::Result<T, E>;
