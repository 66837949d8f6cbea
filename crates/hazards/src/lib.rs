//! Checks machine code against the hazards and errata of its processor.
