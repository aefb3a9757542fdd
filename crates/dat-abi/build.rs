//! Writes the C headers from the definitions in `src`, with the C macros of `macros` at their ends.

mod signatures;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use signatures::Call;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

struct Header {
    name: &'static str,
    summary: &'static str,
    /// Programs test for the guards of the standard's headers.
    guard: &'static str,
    includes: &'static str,
    modules: &'static str,
}

const HEADERS: [Header; 3] = [
    Header {
        name: "udat.h",
        summary: "DAT 2.0 for programs in user space. Link with -ldat2.",
        guard: "_UDAT_H_",
        includes: "netinet/in.h stddef.h stdint.h stdio.h sys/socket.h sys/types.h",
        modules: "basic status memory event connection endpoint adapter calls",
    },
    Header {
        name: "dat_ib_extensions.h",
        summary: "The InfiniBand extension of DAT 2.0.",
        guard: "_DAT_IB_EXTENSIONS_H_",
        includes: "dat2/udat.h",
        modules: "counters collective extension",
    },
    Header {
        name: "dat_registry.h",
        summary: "What a provider of DAT 2.0 needs beside udat.h.",
        guard: "_DAT_REGISTRY_H_",
        includes: "stdarg.h dat2/udat.h",
        modules: "provider",
    },
];

/// The standard splits the headers further. A program that names a part gets the whole.
const PARTS: [(&str, &str); 8] = [
    ("dat.h", "udat.h"),
    ("dat_error.h", "udat.h"),
    ("dat_platform_specific.h", "udat.h"),
    ("dat_vendor_specific.h", "udat.h"),
    ("udat_config.h", "udat.h"),
    ("udat_vendor_specific.h", "udat.h"),
    ("dat_redirection.h", "dat_registry.h"),
    ("udat_redirection.h", "dat_registry.h"),
];

/// Types of other headers, as C spells them.
const FOREIGN: [(&str, &str); 4] = [
    ("sockaddr", "struct sockaddr"),
    ("sockaddr_in6", "struct sockaddr_in6"),
    ("ibv_ah", "struct ibv_ah"),
    ("ArgumentList", "va_list"),
];

const INCLUDE_POINTER_TYPES: &str = r#"include!(concat!(env!("OUT_DIR"), "/pointer_types.rs"));"#;
const NOTICE: &str =
    "/* Generated from crates/dat-abi. `UPDATE=1 cargo test -p daplomcm-dat-abi` renews it. */";

fn main() -> Result {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let folder = out.join("include/dat2");
    fs::create_dir_all(&folder)?;
    let declarations = read("src/calls.rs")?;
    let calls = signatures::parse(&declarations).ok_or("src/calls.rs is malformed")?;
    let forwarders = out.join("forwarders.rs");
    fs::write(
        out.join("pointer_types.rs"),
        signatures::pointer_types(&calls),
    )?;
    fs::write(&forwarders, signatures::forwarders(&calls))?;
    println!("cargo::metadata=forwarders={}", forwarders.display());
    for header in &HEADERS {
        fs::write(folder.join(header.name), generate(header, &calls, &out)?)?;
    }
    for (part, whole) in PARTS {
        let text = format!("{NOTICE}\n#include <dat2/{whole}>\n");
        fs::write(folder.join(part), text)?;
    }
    println!("cargo::metadata=include={}/include", out.display());
    Ok(())
}

fn read(path: &str) -> Result<String> {
    println!("cargo::rerun-if-changed={path}");
    Ok(fs::read_to_string(path)?)
}

/// The header's modules, in the form that cbindgen reads.
fn source_of(header: &Header, calls: &[Call]) -> Result<String> {
    let mut source = String::new();
    for module in header.modules.split(' ') {
        let text = read(&format!("src/{module}.rs"))?;
        source += &format!("mod {module} {{\n{text}}}\n");
    }
    // cbindgen expands no macro, and is to see an enumeration in each `c_enum!`.
    let source = source
        .replace(INCLUDE_POINTER_TYPES, &signatures::pointer_types(calls))
        .replace("c_enum! {", "mod c_enum {")
        .replace("    pub enum", "#[repr(C)] pub enum");
    let is_foreign = |line: &str| {
        let name = line.split(' ').nth(2).filter(|_| line.starts_with("pub "));
        FOREIGN.iter().any(|it| Some(it.0) == name)
    };
    let lines: Vec<_> = source.lines().collect();
    let kept = lines.split_inclusive(|line| !line.starts_with("///"));
    let kept: Vec<_> = kept.filter(|it| !is_foreign(it[it.len() - 1])).collect();
    Ok(with_tags(&kept.concat()))
}

/// In C, each `DAT_NAME` that is a structure, union or enumeration is a typedef for the tag `dat_name`.
fn with_tags(lines: &[&str]) -> String {
    let (mut source, mut typedef) = (String::new(), String::new());
    for line in lines {
        if let [.., "struct" | "union" | "enum", name, "{"] = Vec::from_iter(line.split(' '))[..]
            && let Some(rest) = name.strip_prefix("DAT_")
        {
            // The standard has these few tags without the prefix.
            let tag = if rest.ends_with("_ASYNC_ERROR_REASON") {
                rest
            } else {
                name
            };
            source += &line.replace(name, &tag.to_lowercase());
            typedef = format!("\npub type {name} = {};", tag.to_lowercase());
        } else {
            source += line;
        }
        if *line == "}" {
            source += &std::mem::take(&mut typedef);
        }
        source += "\n";
    }
    source
}

fn generate(header: &Header, calls: &[Call], out: &Path) -> Result<String> {
    let source = source_of(header, calls)?;
    let file = out.join(header.name).with_extension("rs");
    fs::write(&file, &source)?;

    let mut config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Tag,
        cpp_compat: true,
        documentation_style: cbindgen::DocumentationStyle::C,
        header: Some(format!("/* {} */\n{NOTICE}", header.summary)),
        include_guard: Some(header.guard.into()),
        no_includes: true,
        sys_includes: header.includes.split(' ').map(Into::into).collect(),
        ..Default::default()
    };
    config.export.rename = FOREIGN.map(|(rust, c)| (rust.into(), c.into())).into();
    // It passes over strings.
    let strings = source.lines().filter_map(|line| {
        let (name, text) = line.strip_prefix("pub const ")?.split_once(": &CStr = c")?;
        Some(format!("\n#define {name} {}", text.trim_end_matches(';')))
    });
    config.after_includes = Some(strings.collect());
    // Or it would leave out the types that no function names.
    let types = source.lines().filter_map(|it| it.strip_prefix("pub type "));
    let types = types.filter_map(|it| it.split(' ').next());
    config.export.include = types.map(Into::into).collect();

    let mut text = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config);
    builder.with_src(file).generate()?.write(&mut text);
    let text = unname_union(String::from_utf8(text)?, "dat_ib_event_detail", "detail");
    // C89 has no such comments.
    let text = text.replace("// __cplusplus", "/* __cplusplus */");
    let (body, guard) = text.rsplit_once("#endif").ok_or("no include guard")?;
    let mut macros = read(&format!("macros/{}", header.name))?;
    if header.name == "dat_registry.h" {
        macros += &signatures::table_macros(calls);
    }
    Ok(format!("{body}{macros}\n#endif{guard}"))
}

/// Rust has no anonymous unions. This puts the members of the union `tag` in the place of `field`.
fn unname_union(text: String, tag: &str, field: &str) -> String {
    let start = format!("union {tag} {{");
    let members = text.split_once(&start).and_then(|it| it.1.split_once('}'));
    let Some((members, _)) = members else {
        return text;
    };
    let anonymous = format!("__extension__ union {{{}}};", members.replace('\n', "\n  "));
    text.replace(&format!("union {tag} {field};"), &anonymous)
}
