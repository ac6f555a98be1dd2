//! The libFuzzer entry point. `tests/fuzz` builds and runs it, once for each parser.

#![no_main]

use std::sync::LazyLock;

use queue_scaler::parsers::{PARSERS, Parser};

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let Ok(name) = std::env::var("PARSER") else {
        PARSERS.iter().for_each(|parser| println!("{}", parser.name));
        std::process::exit(0)
    };
    let parser = PARSERS.iter().find(|parser| parser.name == name).expect("the name of a parser");
    // This runs before libFuzzer reads its corpus, which is the working folder.
    for (number, sample) in parser.samples.iter().enumerate() {
        std::fs::write(format!("sample-{number}"), sample).expect("a writable corpus");
    }
    parser
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| (CHOSEN.check)(input));
