//! Generates the types in `proto/`, and lays out the binary.

use std::{
    env,
    error::Error,
    fs,
    path::{self, PathBuf},
    process::Command,
};

use protox::prost::Message;

const EVIDENCE: &str = ".rollcall.Evidence";
const LAYOUT: &str = "src/rare-code.ld";

fn main() -> Result<(), Box<dyn Error>> {
    set_rare_code_apart()?;
    generate_messages()
}

fn set_rare_code_apart() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={LAYOUT}");
    let script = format!("-T{}", path::absolute(LAYOUT)?.display());
    if env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && env::var("PROFILE")? == "release"
        && linker_takes(&script)?
    {
        println!("cargo:rustc-link-arg-bins={script}");
    }
    Ok(())
}

/// Links an empty program with `argument`. mold and gold refuse a script that inserts sections.
fn linker_takes(argument: &str) -> Result<bool, Box<dyn Error>> {
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(folder.join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(folder.join("empty.rs")).arg("--out-dir").arg(&folder).args(["--target", &env::var("TARGET")?]);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).status()?.success())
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
