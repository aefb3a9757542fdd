//! Compiles the one function that stable Rust cannot define, and finds the list of calls.

const SOURCE: &str = "src/variadic.c";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let forwarders = std::env::var("DEP_DAT_ABI_FORWARDERS")?;
    println!("cargo::rustc-env=FORWARDERS={forwarders}");
    cc::Build::new()
        .file(SOURCE)
        .include(std::env::var("DEP_DAT_ABI_INCLUDE")?)
        .warnings_into_errors(true)
        .try_compile("variadic")?;
    Ok(())
}
