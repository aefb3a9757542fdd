//! C's enumerations. A caller can pass any number for one, which a Rust `enum` must never hold.

/// An `enum` in the header, and here a number with constants. `#[table(MACRO, NAME)]` also lists
/// the members' names, with one of the macros below.
macro_rules! c_enum {
    (
        $(#[doc = $doc:literal])*
        $(#[table($lister:ident, $table:ident)])?
        pub enum $name:ident { $($member:ident = $value:literal,)* }
    ) => {
        $(#[doc = $doc])*
        pub type $name = u32;
        $(pub const $member: $name = $value;)*
        c_enum!(@table $($lister $table)? [$($member)*]);
    };
    (@table $members:tt) => {};
    (@table $lister:ident $table:ident $members:tt) => { $lister!($table $members); };
}

macro_rules! c_names {
    ($table:ident [$($member:ident)*]) => {
        /// Each value with its name, which ends in a zero byte.
        pub const $table: &[(u32, &str)] = &[$(($member, concat!(stringify!($member), "\0"))),*];
    };
}

macro_rules! counter_names {
    ($table:ident [$($member:ident)*]) => {
        /// By number, without the member that stands for all.
        pub const $table: &[&str] = [$(stringify!($member)),*].split_last().unwrap().1;
    };
}
