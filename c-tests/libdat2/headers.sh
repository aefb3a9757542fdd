# shellcheck shell=bash
# Our headers beside Debian's. The names to compare come from Debian's, so none can be forgotten.

HEADERS=(-include netinet/in.h -include dat2/udat.h -include dat2/dat_ib_extensions.h -include dat2/dat_registry.h)

# Prints a statement for each type, field and enumerator in the debugging information of an object.
statements_of_types() {
    LC_ALL=C readelf --debug-dump=info "$1" | awk '
        /DW_TAG_/ {
            match($0, /DW_TAG_[a-z_]+/)
            tag = substr($0, RSTART + 7, RLENGTH - 7)
            if ($1 ~ /^<1>/) type = ""
        }
        $2 != "DW_AT_name" { next }
        tag == "member" && type { print "FIELD(" type ", " $NF ");" }
        $NF !~ /^(DAT|dat)_/ { next }
        tag == "enumerator" { print "NUMBER(" $NF ");" }
        tag == "typedef" { print "TYPE(" $NF ");" }
        tag ~ /^(structure|union)_type$/ {
            type = (tag ~ /^u/ ? "union " : "struct ") $NF
            print "TYPE(" type ");"
        }'
}

# The same for the macros that have a value. Of the others, it asks only that they exist.
statements_of_macros() {
    cc "${HEADERS[@]}" -dM -E -x c /dev/null | awk '
        # Debian defines this one as a name that does not exist.
        $2 !~ /^(DAT|dat)_/ || $2 == "DAT_IA_FIELD_IA_MAX_DTO_PER_OP" { next }
        $2 == "DAT_RMR_BIND_COMPLETION_STATUS" { print "TYPE(" $2 ");"; next }
        { name = $2; sub(/\(.*/, "", name) }
        NF == 2 || name != $2 || name ~ /^dat_|_(FUNC_NAME|EXPORT|AGENT_NULL|HA_RELATED)$/ {
            print "#ifdef " name "\nputs(\"" name "\");\n#endif"
            next
        }
        { print (/"|_ATTR_COUNTERS/ ? "TEXT(" : "NUMBER(") name ");" }'
}

headers_agree() {
    cc "${HEADERS[@]}" -g -fno-eliminate-unused-debug-types -aux-info "$WORK/functions" -c -o "$WORK/types.o" -x c /dev/null
    {
        # A declaration that differs from the header's does not compile.
        grep '/dat2/.*\*/ extern ' "$WORK/functions"
        echo 'int main(void) {'
        statements_of_types "$WORK/types.o"
        statements_of_macros
        echo '}'
    } >"$WORK/facts.c"
    local compile=(cc "${HEADERS[@]}" -include c-tests/libdat2/facts.h "$WORK/facts.c")
    "${compile[@]}" -o "$WORK/debian"
    "${compile[@]}" -Iinclude -o "$WORK/ours"
    run debian "$WORK/debian"
    run ours "$WORK/ours"
    expect_output debian '^struct dat_event\.event_data at 16 '
    expect_output debian '^DAT_IB_COLLECTIVE_EVENT = 0x40005'
    expect_output debian '^DAT_IB_COLL_SCAN = "DAT_COLL_SCAN"'
    diff "$WORK/debian.out" "$WORK/ours.out"
}
check "every size, offset, constant and prototype is Debian's" headers_agree

each_header_compiles_alone() {
    local header standard
    for header in include/dat2/*.h; do
        for standard in c89 c11; do
            cc -std=$standard -Wall -Wextra -Werror -Iinclude -fsyntax-only -x c "$header"
        done
    done
}
check 'each header compiles alone' each_header_compiles_alone

# Four of Debian's drop an argument, or name a variable of the caller's.
macros_pass_each_argument() {
    local name parameters parameter expansion count=0
    while IFS='()' read -r name parameters _; do
        # shellcheck disable=SC2001 # Each word gets a mark.
        parameters=$(sed 's/\w\+/given_&_/g' <<<"$parameters")
        echo "@ $parameters @ ${name#* }($parameters)"
    done < <(cc "${HEADERS[@]}" -Iinclude -dM -E -x c /dev/null | grep -E '^#define (dat|DAT)_\w+\(') >"$WORK/uses.c"
    while IFS=@ read -r _ parameters expansion; do
        for parameter in ${parameters//,/ }; do
            [[ $expansion == *"$parameter"* ]] || fail "$parameter is not in$expansion"
        done
        if grep -oE '\b[a-z]\w*' <<<"$expansion" | grep -vxE 'given_\w+|dat_\w+|\w+_func|const|int|long|unsigned|void'; then
            fail "that is no argument of$expansion"
        fi
        ((++count))
    done < <(cc "${HEADERS[@]}" -Iinclude -E -P "$WORK/uses.c" | grep '^@')
    ((count > 100))
}
check 'each macro passes on its arguments, and nothing else' macros_pass_each_argument
