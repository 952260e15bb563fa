//! Generates the types in `proto/`, and lays out the binary.

use std::{env, error::Error, fs, path::PathBuf};

use protox::prost::Message;

const EVIDENCE: &str = ".rollcall.Evidence";
const LAYOUT: &str = "src/rare-code.ld";

fn main() -> Result<(), Box<dyn Error>> {
    set_rare_code_apart()?;
    generate_messages()
}

/// Only with the toolchain's own linker, since mold and gold refuse such a script.
fn set_rare_code_apart() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={LAYOUT}");
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS")?;
    let has_other_linker = env::var_os("RUSTC_LINKER").is_some() || flags.contains("link");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("PROFILE")? == "release" && !has_other_linker {
        println!("cargo:rustc-link-arg-bins=-T{}", std::path::absolute(LAYOUT)?.display());
    }
    Ok(())
}

/// The types and their JSON form, with no `protoc`.
fn generate_messages() -> Result<(), Box<dyn Error>> {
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
