/* A program may define these three itself. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif
#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif
#ifndef DAT_OPTIMAL_ALIGNMENT
#define DAT_OPTIMAL_ALIGNMENT 256
#endif
#define DAT_AF_INET AF_INET
#define DAT_AF_INET6 AF_INET6

#define dat_ia_open(name, async_evd_length, async_evd, ia) \
  dat_ia_openv(name, async_evd_length, async_evd, ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, \
    DAT_THREADSAFE)

/* The parts of a DAT_RETURN. */
#define DAT_GET_TYPE(code) ((DAT_UINT32)(code) & DAT_TYPE_MASK)
#define DAT_GET_SUBTYPE(code) ((DAT_UINT32)(code) & DAT_SUBTYPE_MASK)
#define DAT_IS_WARNING(code) ((DAT_UINT32)(code) & DAT_CLASS_WARNING)

#define DAT_IA_HANDLE_TO_UL(ia) ((unsigned long)(ia))
#define DAT_UL_TO_IA_HANDLE(number) ((DAT_IA_HANDLE)(number))
#define DAT_OS_WAIT_PROXY_AGENT_NULL (DAT_OS_WAIT_PROXY_AGENT){NULL, NULL}

/* The names that two fields had in DAT 1. */
#define max_mtu_size max_message_size
#define max_rdma_read_per_ep max_rdma_read_per_ep_in

/* Programs in DAT's style mark their own declarations with these. */
#define DAT_API
#define DAT_EXPORT extern
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif
#ifndef INOUT
#define INOUT
#endif
