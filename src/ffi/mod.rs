//! The C interface: three exports and the function table.
