# The files of the archive, in a folder of their own, where they can stand beside the distribution's dapl.

%global __os_install_post %{nil}
%global _build_id_links none
# The rpm of RHEL 7 reads no zstd.
%global _binary_payload w6.gzdio

Name: daplomcm
Version: %{release_version}
Release: 1
Summary: MCM provider of uDAPL for InfiniBand, RoCE, TCP and shared memory
License: MIT OR Apache-2.0
Source0: archive.tar.gz
Prefix: /opt/daplomcm
# It must not claim to provide the system's libdat2.
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.17)(64bit), libgcc_s.so.1()(64bit)

%description
The provider libdaplomcm.so.2, a libdat2 with its headers, the launcher
dapl-run, the diagnostic tool dapl-info and the proxy daemon mpxyd.
For ofa-v2-tcp, which joins hosts with no RDMA device, install libfabric too.

%install
mkdir -p %{buildroot}/opt/daplomcm
tar -xf %{SOURCE0} --strip-components=1 -C %{buildroot}/opt/daplomcm

%files
/opt/daplomcm
