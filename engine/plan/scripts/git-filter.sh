#!/bin/sh
# git's filter for the tracked files that a sandbox cannot write, in case a command has met one in
# spite of the wrapper. It keeps git from recording the old content as a change.
mode=$1 path=$2 start=$3 accepted=$4
refuse() { echo "keymoat: $path $1" >&2; exit 1; }
# An export, such as `git archive`, does not lock the index.
is_checkout() { [ -e "$(git rev-parse --git-path index.lock)" ]; }
if [ -w "./$path" ]; then exec cat; fi
case $mode in
  hidden)
    git cat-file blob ":0:$path" 2>/dev/null || git cat-file blob ":2:$path" 2>/dev/null ||
      refuse "is hidden in this sandbox, so git cannot record it"
    exit ;;
  read-only)
    was=$(git rev-parse -q --verify "$start:$path")
    staged() { git rev-parse -q --verify ":0:$path"; }
    if [ "$was" != "$(staged)" ] &&
      ! { [ -e "$accepted" ] && [ "$(staged)" = "$(export GIT_INDEX_FILE="$accepted"; staged)" ]; } &&
      [ "$was" = "$(git hash-object --no-filters -- "$path")" ]; then
      refuse "is read-only in this sandbox and still as in $start; git cannot record that"
    fi ;;
  checkout)
    [ -e "./$path" ] || ! is_checkout ||
      refuse "cannot be made, since its folder is read-only in this sandbox" ;;
  hidden-checkout)
    place=./$path
    until [ -e "$place" ]; do place=${place%/*}; done
    [ "$place" = "./$path" ] || [ -w "$place" ] || ! is_checkout ||
      refuse "cannot be made, since its folder is hidden in this sandbox" ;;
esac
exec cat
