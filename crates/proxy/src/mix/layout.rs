//! How the bodies of messages are declared.

/// Declares wire layouts: packed, valid for any bytes, and all zero by default.
macro_rules! layouts {
    ($($(#[$about:meta])* $visible:vis struct $name:ident: $size:literal { $($fields:tt)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C, packed)]
        $visible struct $name { $($fields)* }

        impl Default for $name {
            fn default() -> Self {
                zerocopy::FromZeros::new_zeroed()
            }
        }

        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}
pub(super) use layouts;
