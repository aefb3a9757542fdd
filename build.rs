//! Binds the installed DAT headers, builds the C shim, and writes our own header.

use std::cell::RefCell;
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bindgen::callbacks::{EnumVariantValue, IntKind, ParseCallbacks};

type Result = std::result::Result<(), Box<dyn Error>>;

const SHIM: &str = "src/ffi/shim.c";
const SHIM_HEADER: &str = "src/ffi/shim.h";
const EXPORTS: &str = "src/ffi/exports.rs";
const HEADER_STYLE: &str = "src/ffi/cbindgen.toml";

fn main() -> Result {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for input in [SHIM, SHIM_HEADER, EXPORTS, HEADER_STYLE] {
        println!("cargo::rerun-if-changed={input}");
    }
    bind_dat(&out)?;
    cc::Build::new()
        .file(SHIM)
        .warnings_into_errors(true)
        .try_compile("shim")?;
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(HEADER_STYLE)?)
        .with_src(EXPORTS)
        .generate()?
        .write_to_file(out.join("daplomcm.h"));

    // Only the provider: libdat2 reads dat.conf as it loads, which the programs must not depend on.
    println!("cargo::rustc-cdylib-link-arg=-ldat2");
    // libdat2 unloads a provider after its last close, while stale handles still lead to its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdaplomcm.so.2");
    Ok(())
}

/// Collects the names of the counters, in the headers' order.
#[derive(Debug)]
struct Reader(Rc<RefCell<Vec<String>>>);

impl ParseCallbacks for Reader {
    fn enum_variant_name(
        &self,
        owner: Option<&str>,
        name: &str,
        _: EnumVariantValue,
    ) -> Option<String> {
        if owner?.ends_with("_counters") && !name.ends_with("_ALL_COUNTERS") {
            self.0.borrow_mut().push(name.to_owned());
        }
        None
    }

    fn int_macro(&self, name: &str, _: i64) -> Option<IntKind> {
        name.starts_with("DAT_EP_FIELD_").then_some(IntKind::U64)
    }
}

fn bind_dat(out: &Path) -> Result {
    let counters = Rc::default();
    let mut code = bindgen::builder()
        .header(SHIM_HEADER)
        // For the masks, which are made with UINT64_C.
        .clang_macro_fallback()
        .clang_macro_fallback_build_dir(out)
        .allowlist_item("(DAT|dat|mcm)_.*")
        .ignore_functions()
        .prepend_enum_name(false)
        .derive_debug(false)
        .generate_comments(false)
        .parse_callbacks(Box::new(Reader(Rc::clone(&counters))))
        .generate()?
        .to_string();
    for object in ["IA", "EP", "EVD"] {
        let mut names: Vec<String> = counters.borrow().clone();
        names.retain(|name| name.starts_with(&format!("DCNT_{object}_")));
        writeln!(
            code,
            "pub const {object}_COUNTER_NAMES: &[&str] = &{names:?};"
        )?;
    }
    Ok(std::fs::write(out.join("abi.rs"), code)?)
}
