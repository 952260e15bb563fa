//! Fuzzes the check in `checks/` that the variable `PARSER` names.

#![no_main]

use std::{env, sync::LazyLock};

use rollcall::fuzz::{CHECKS, Check};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = env::var("PARSER").unwrap_or_default();
    let found = CHECKS.into_iter().find(|(name, _)| *name == wanted);
    found.unwrap_or_else(|| panic!("set PARSER to one of {:?}", CHECKS.map(|(name, _)| name))).1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
