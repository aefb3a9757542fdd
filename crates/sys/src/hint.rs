//! Hints for the layout of the data path.

/// Tells the compiler to lay the calling branch out of the way.
#[cold]
#[inline]
pub fn rarely() {}

/// Returns `None` unless a pattern matches or every condition holds, which they mostly do.
#[macro_export]
macro_rules! require {
    (let $pattern:pat = $value:expr) => {
        let $pattern = $value else {
            $crate::hint::rarely();
            return None;
        };
    };
    ($($condition:expr),+ $(,)?) => {
        $(let holds: bool = $condition;
        $crate::require!(let true = holds);)+
    };
}
