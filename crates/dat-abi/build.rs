//! Binds the installed DAT headers.

use std::cell::RefCell;
use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::rc::Rc;

use bindgen::callbacks::{EnumVariantValue, IntKind, ParseCallbacks};

const INCLUDES: &str = "#include <netinet/in.h>\n#include <dat2/udat.h>\n#include <dat2/dat_ib_extensions.h>\n#include <dat2/dat_registry.h>\n";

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

fn main() -> Result<(), Box<dyn Error>> {
    let out = &PathBuf::from(std::env::var("OUT_DIR")?);
    let header = out.join("all.h");
    std::fs::write(&header, INCLUDES)?;
    let counters = Rc::default();
    let mut code = bindgen::builder()
        .header(header.to_string_lossy())
        // For the masks, which are made with UINT64_C.
        .clang_macro_fallback()
        .clang_macro_fallback_build_dir(out)
        .allowlist_item("(DAT|dat)_.*")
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
