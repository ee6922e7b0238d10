//! Why a part of a render gave nothing.

use repin_source::{Diagnostic, Span};

use crate::Render;

pub enum Stop {
    /// It needs what is not at hand.
    Unknown(Diagnostic),
    /// It would fail in the cluster too.
    Failed(Diagnostic),
}

impl Stop {
    /// Gives it a place unless it has one.
    pub fn at(self, span: Option<Span>) -> Self {
        match self {
            Self::Unknown(why) => Self::Unknown(why.at(span)),
            Self::Failed(why) => Self::Failed(why.at(span)),
        }
    }
}

impl From<Diagnostic> for Stop {
    fn from(why: Diagnostic) -> Self {
        Self::Failed(why)
    }
}

impl Render {
    /// Notes a stop as a gap or as the failure, so that the other parts can go on.
    pub(crate) fn unless_stopped<T>(&mut self, result: Result<T, Stop>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(Stop::Unknown(why)) => self.gaps.push(why),
            Err(Stop::Failed(why)) => self.fail(why),
        }
        None
    }
}
