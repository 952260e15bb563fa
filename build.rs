//! Generates the types in `proto/`, and sizes the stack on Windows.

use std::{env, error::Error, fs, path::PathBuf};

use protox::prost::Message;

const EVIDENCE: &str = ".rollcall.Evidence";

/// The main thread's stack on Linux and macOS. With Windows' 1 MiB, a deeply nested config would overflow it.
const STACK_BYTES: usize = 8 << 20;

fn main() -> Result<(), Box<dyn Error>> {
    match (env::var("CARGO_CFG_TARGET_OS")?.as_str(), env::var("CARGO_CFG_TARGET_ENV")?.as_str()) {
        ("windows", "msvc") => println!("cargo:rustc-link-arg-bins=/STACK:{STACK_BYTES}"),
        ("windows", _) => println!("cargo:rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}"),
        _ => {}
    }
    generate()
}

/// The types and their JSON form, with no `protoc`.
fn generate() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let mut files = fs::read_dir("proto/rollcall")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(&files, ["proto"])?;
    let encoded = descriptors.encode_to_vec();
    prost_build::Config::new().btree_map(["."]).compile_fds(descriptors)?;

    let json = || -> std::io::Result<pbjson_build::Builder> {
        let mut builder = pbjson_build::Builder::new();
        builder
            .register_descriptors(&encoded)?
            .preserve_proto_field_names()
            .ignore_unknown_fields()
            .btree_map(["."]);
        Ok(builder)
    };
    // Zero counts and empty lists are spelled out, except in evidence, which holds only what was seen.
    json()?.emit_fields().exclude([EVIDENCE]).build(&[".rollcall"])?;
    let sparse = PathBuf::from(env::var("OUT_DIR")?).join("sparse");
    fs::create_dir_all(&sparse)?;
    json()?.out_dir(sparse).build(&[EVIDENCE])?;
    Ok(())
}
