# shellcheck shell=bash
# The manual, against the tree that it describes.

quotes_real_messages() {
    local message count=0
    # Without comments, and with continued strings joined.
    find src crates -name '*.rs' ! -path '*test*' -exec sed -e '/^ *\/\//d' -e '/^mod tests {/,/^}/d' {} + |
        sed -z 's/\\\n *//g' >"$WORK/source"
    # shellcheck disable=SC2016 # The backquotes are Markdown's.
    while IFS= read -r message; do
        grep -qF -- "$message" "$WORK/source" || echo "$message"
        ((++count))
    done < <(sed -nE '/^## By message/,$ { s/^\| ``(.*) `` \|.*/\1/p; s/^\| `([^`]+)` \|.*/\1/p }' docs/troubleshooting.md) \
        >"$WORK/stale.out"
    reject_output stale .
    ((count > 0))
}
check 'the troubleshooting page quotes real messages' quotes_real_messages

links_resolve() {
    local page link target
    for page in README.md docs/*.md; do
        while IFS= read -r link; do
            target=$(dirname "$page")/${link%#*}
            [[ $link != \#* ]] || target=$page
            if [[ ! -e $target ]] || { [[ $link == *\#* ]] &&
                ! grep -qx "${link#*#}" < <(sed -nE '/^#+ /{ s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p }' "$target"); }; then
                echo "$page: $link"
            fi
        done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
    done >"$WORK/broken.out"
    reject_output broken .
}
check "the manual's links resolve" links_resolve

# The pages left out are about building, measuring and changing the source.
needs_no_source_tree() {
    local page
    for page in docs/*.md packaging/man/*; do
        [[ $page =~ (installing|performance|architecture|contributing)\.md ]] ||
            grep -HE '(c-tests|build|packaging|fuzz)/|`make ' "$page" || true
    done >"$WORK/named.out"
    reject_output named .
}
check 'the pages for users name nothing of the source tree' needs_no_source_tree
