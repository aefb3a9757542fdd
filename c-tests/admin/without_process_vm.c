/* Runs a command with process_vm_readv and process_vm_writev denied, as in many containers. */
#include "support.h"

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    deny_copies_by_process();
    SYSTEM(execvp(argv[1], argv + 1));
}
