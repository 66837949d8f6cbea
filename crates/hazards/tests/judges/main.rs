//! Tests the checker, and LLVM's hazard passes as a second judge, against each other and against known verdicts.

mod compiled;
mod control_flow;
mod descriptors;
mod features;
mod random;
mod rules;
mod support;
