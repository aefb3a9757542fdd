//! `mpxyd`, the proxy daemon.
