//! The transport of a process that owns its device.
