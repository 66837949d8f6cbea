//! Maps the names under which GPUs are sold, such as MI300X, to processors.

use crate::Processor;

const TRADE_NAMES: &[(Processor, &[&str])] = &[
    (Processor::GFX900, &["mi25", "rxvega56", "rxvega64"]),
    (Processor::GFX906, &["mi50", "mi60", "vii"]),
    (Processor::GFX908, &["mi100"]),
    (Processor::GFX90A, &["mi200", "mi210", "mi250", "mi250x"]),
    (Processor::GFX942, &["mi300", "mi300a", "mi300x", "mi308x", "mi325", "mi325x"]),
    (Processor::GFX950, &["mi350", "mi350x", "mi355", "mi355x"]),
    (Processor::GFX1010, &["rx5600xt", "rx5700", "rx5700xt"]),
    (Processor::GFX1030, &["navi21", "rx6800", "rx6800xt", "rx6900xt", "rx6950xt", "w6800", "v620"]),
    (Processor::GFX1031, &["navi22", "rx6700", "rx6700xt", "rx6750xt"]),
    (Processor::GFX1032, &["navi23", "rx6600", "rx6600xt", "rx6650xt"]),
    (Processor::GFX1100, &["navi31", "rx7900gre", "rx7900xt", "rx7900xtx", "w7800", "w7900"]),
    (Processor::GFX1101, &["navi32", "rx7700xt", "rx7800xt", "w7700", "v710"]),
    (Processor::GFX1102, &["navi33", "rx7600", "rx7600xt"]),
    (Processor::GFX1150, &["strixpoint"]),
    (Processor::GFX1151, &["strixhalo"]),
    (Processor::GFX1200, &["navi44", "rx9060", "rx9060xt"]),
    (Processor::GFX1201, &["navi48", "rx9070", "rx9070xt", "r9700"]),
    (Processor::GFX1250, &["mi450", "mi455x"]),
];

/// Looks up a lower-case name. Spaces, hyphens and brand words do not count: `amd instinct mi300x` is `mi300x`.
pub(crate) fn processor(name: &str) -> Option<Processor> {
    const BRAND_WORDS: [&str; 5] = ["amd", "instinct", "radeon", "ai", "pro"];
    let model: String = name.split([' ', '-', '_']).filter(|word| !BRAND_WORDS.contains(word)).collect();
    TRADE_NAMES.iter().find(|(_, names)| names.contains(&model.as_str())).map(|&(processor, _)| processor)
}
