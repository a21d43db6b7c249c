//! The core alone, in a program that has its own subscriber. The program loads the words of
//! `README.md` as its vocabulary, and then counts the known words in each line of its input.

use std::collections::HashSet;
use std::io;

use tracing_subscriber::prelude::*;

pub(crate) fn main() -> io::Result<()> {
    tracing_subscriber::registry().with(warmline_core::layer(|_| ())).init();

    let load = warmline_core::load("vocabulary");
    let served = run();
    load.finish(&served);
    served
}

fn run() -> io::Result<()> {
    warmline_core::step("read");
    let text = std::fs::read_to_string("README.md")?;
    warmline_core::step("convert");
    let words: HashSet<_> = text.split_whitespace().collect();
    warmline_core::ready();

    for line in io::stdin().lines() {
        println!("{}", line?.split_whitespace().filter(|word| words.contains(word)).count());
    }
    Ok(())
}
