//! A part of `build.rs`. It writes all that would otherwise repeat the signatures in `src/calls.rs`.

/// A function that providers implement.
pub struct Call<'a> {
    /// Without `dat_`.
    name: &'a str,
    /// Each is a name and a type.
    parameters: Vec<(&'a str, &'a str)>,
}

/// The functions of the first `extern` block.
pub fn parse(source: &str) -> Option<Vec<Call<'_>>> {
    let (block, _) = source.split_once("\n}")?;
    let declarations = block.split("pub fn dat_").skip(1);
    declarations.map(Call::parse).collect()
}

impl<'a> Call<'a> {
    fn parse(declaration: &'a str) -> Option<Self> {
        let (name, rest) = declaration.split_once('(')?;
        let (list, _) = rest.split_once(')')?;
        let parameters = list.split(',').filter_map(|it| it.trim().split_once(": "));
        let parameters = parameters.collect();
        Some(Self { name, parameters })
    }

    /// The registry has work of its own in the others.
    fn is_forwarded(&self) -> bool {
        !["ia_openv", "ia_close"].contains(&self.name)
    }

    fn typed_list(&self) -> String {
        let typed = |(name, kind): &(_, _)| format!("{name}: {kind}");
        Vec::from_iter(self.parameters.iter().map(typed)).join(", ")
    }
}

/// Rust: the type `DAT_NAME_FUNC` for each `dat_name`.
pub fn pointer_types(calls: &[Call]) -> String {
    let pointer_type = |call: &Call| {
        let (name, list) = (call.name.to_uppercase(), call.typed_list());
        format!(
            "pub type DAT_{name}_FUNC = Option<unsafe extern \"C\" fn({list}) -> DAT_RETURN>;\n"
        )
    };
    calls.iter().map(pointer_type).collect()
}

/// Rust: an invocation of `forward!` for each call that libdat2 only passes on.
pub fn forwarders(calls: &[Call]) -> String {
    let forwarder = |call: &Call| {
        let (name, (_, handle_type), list) = (call.name, call.parameters[0], call.typed_list());
        format!("forward!({handle_type}, {name}_func, dat_{name}({list}));\n")
    };
    let forwarded = calls.iter().filter(|it| it.is_forwarded());
    forwarded.map(forwarder).collect()
}

/// C: the macro `DAT_NAME` for each of those, which goes straight to the provider's table.
pub fn table_macros(calls: &[Call]) -> String {
    let table_macro = |call: &Call| {
        let (name, (handle, _)) = (call.name, call.parameters[0]);
        let list = Vec::from_iter(call.parameters.iter().map(|it| it.0)).join(", ");
        let body = format!("DAT_HANDLE_TO_PROVIDER({handle})->{name}_func({list})");
        format!("#define DAT_{}({list}) \\\n  {body}\n", name.to_uppercase())
    };
    let forwarded = calls.iter().filter(|it| it.is_forwarded());
    forwarded.map(table_macro).collect()
}
