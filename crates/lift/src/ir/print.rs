//! Prints the IR as text, for debugging.

use std::fmt::{self, Display, Formatter};

use super::{Flow, Lifted, Op, Shape, Type, Value};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:x?}", self.kind)?;
        self.args.iter().try_for_each(|arg| write!(f, " {arg}"))?;
        match (self.ty, self.shape) {
            (Type::Void, _) => Ok(()),
            (ty, Shape::Scalar) => write!(f, " : {ty:?}"),
            (ty, Shape::Lanes) => write!(f, " : lanes of {ty:?}"),
        }
    }
}

impl Display for Lifted {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.ops.iter().enumerate().try_for_each(|(index, op)| writeln!(f, "%{index} = {op}"))?;
        if self.flow == Flow::Next { Ok(()) } else { writeln!(f, "{:x?}", self.flow) }
    }
}
