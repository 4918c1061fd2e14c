# shellcheck shell=sh
# Stands before git on PATH, and refuses the usual commands that would meet a tracked file which the
# sandbox cannot write. The lines that keymoat puts before these set `top`, `start`, which is HEAD
# when the run began, and `accepted`, which is `accepted_index_file`. They also define
# `is_unaffected`, which takes the arguments of `git diff`.
: "${top:?}" "${start:?}" "${accepted:?}"

IFS=:
for folder in $PATH; do
  git=$folder/git
  # shellcheck disable=SC3013 # every sh has -ef
  if [ -x "$git" ] && ! [ "$git" -ef "$0" ]; then break; fi
done
unset IFS

refuse() {
  echo "keymoat: git $command $1 files that are read-only in this sandbox; nothing was done" >&2
  exit 1
}

check() { is_unaffected "$@" || refuse "would change"; }

commit_for() {
  [ "$1" = - ] && set -- '@{-1}'
  "$git" rev-parse -q --verify "$1^{commit}" ||
    "$git" for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$1"
}

# For a command that changes the index and no file. If the filter objects to no file before it, the
# differences that it leaves are meant.
only_stages() {
  "$git" diff --no-relative --no-ext-diff --no-textconv --ignore-submodules --numstat \
    >/dev/null 2>&1 || exit 0
  "$git" rev-parse --path-format=absolute --git-path index
  exit 0
}

# Does what `git -c $1` does, for the calls of git in `examine`.
add_setting() {
  count=${GIT_CONFIG_COUNT:-0}
  case $1 in *=*) ;; *) set -- "$1=true" ;; esac
  export "GIT_CONFIG_KEY_$count=${1%%=*}" "GIT_CONFIG_VALUE_$count=${1#*=}"
  export GIT_CONFIG_COUNT=$((count + 1))
}

# Notes the options that matter here. git takes any unique start of a long one.
read_options() {
  mode='' staged='' worktree='' autostash='' has_paths=''
  while [ $# -gt 0 ]; do
    case $command:$1 in
      *:--) has_paths=${2:+yes}; break ;;
      *:--help | *:--abort | *:--continue | *:--quit | *:--skip | *:--edit-todo | *:--show-c*) exit 0 ;;
      reset:--ha* | reset:--k* | reset:--me*) mode=writes ;;
      reset:--so*) mode=soft ;;
      restore:--st* | rm:--c*) staged=yes ;;
      restore:--w*) worktree=yes ;;
      *:--autost*) autostash=true ;;
      *:--no-autost*) autostash=false ;;
      *:--*) ;;
      restore:-*)
        case ${1%%s*} in *S*) staged=yes ;; esac
        case ${1%%s*} in *W*) worktree=yes ;; esac ;;
    esac
    shift
  done
}

# If git cannot put a file back for an autostash, it stops with the other files' edits gone and no
# stash saved.
check_autostash() {
  [ "$command" = pull ] && sections='pull|merge|rebase' || sections=$command
  [ "$autostash" ] || autostash=$("$git" config --type=bool --get-regexp "^($sections)\.autostash$" |
    awk '{ value[$1] = $2 } END { for (key in value) if (value[key] == "true") any = "true"; print any }')
  [ "$autostash" = true ] || return 0
  is_unaffected HEAD && is_unaffected --cached HEAD && return
  refuse "would stash changes to"
}

# Prints the path of the index if it is to be accepted after the command.
examine() (
  aliases=0
  while [ $# -gt 0 ]; do
    case $1 in
      -C | -c | --git-dir | --work-tree | --namespace | --config-env)
        [ $# -gt 2 ] || exit 0
        case $1 in
          -C) cd "${2:-.}" 2>/dev/null || exit 0 ;;
          -c) add_setting "$2" ;;
          --git-dir) export GIT_DIR="$2" ;;
          --work-tree) export GIT_WORK_TREE="$2" ;;
        esac
        shift 2 ;;
      --git-dir=*) export GIT_DIR="${1#*=}"; shift ;;
      --work-tree=*) export GIT_WORK_TREE="${1#*=}"; shift ;;
      -*) shift ;;
      *)
        # git ignores an alias with the name of one of its commands.
        alias=$("$git" config --get "alias.$1" 2>/dev/null) || break
        "$git" --list-cmds=builtins | grep -qxF -e "$1" && break
        [ "${alias#!}" = "$alias" ] && [ $((aliases += 1)) -le 16 ] || exit 0
        shift
        set -f
        IFS='
'
        # shellcheck disable=SC2046 # one word on each line, without its quotes
        set -- $(printf '%s' "$alias" | xargs printf '%s\n' 2>/dev/null) "$@"
        unset IFS ;;
    esac
  done
  command=$1
  case $command in
    checkout | switch | merge | rebase | pull | reset | cherry-pick | revert | stash) shift ;;
    restore | rm) shift ;;
    *) exit 0 ;;
  esac
  [ "$("$git" rev-parse --show-toplevel 2>/dev/null)" = "$top" ] || exit 0
  read_options "$@"
  case $command in
    restore | rm) if [ "$staged" ] && ! [ "$worktree" ]; then only_stages; else exit 0; fi ;;
    reset) if [ "$mode" = soft ] || [ "$has_paths" ]; then only_stages; fi ;;
    merge | rebase | pull) check_autostash; has_paths= ;;
  esac
  [ "$has_paths" ] && exit 0
  case "$command $* " in
    "stash "[!-\ ps]* | "stash pop"* | "stash show"*) exit 0 ;;
    stash*) set -- HEAD ;;
    reset*) [ "$(printf '%s\n' "$@" | grep -c '^[^-]')" -gt 0 ] || set -- HEAD ;;
    pull*)
      previous=
      for word; do
        shift
        case $previous:$word in
          -[sX]:* | --strategy:* | --strategy-option:* | *:-*) ;;
          *) set -- "$@" "$word" ;;
        esac
        previous=$word
      done
      "$git" fetch -q "$@" 2>/dev/null || exit 0
      set -- FETCH_HEAD ;;
    merge* | rebase*) [ "$(printf '%s\n' "$@" | grep -cE '^([^-]|-$|--root)')" -gt 0 ] || set -- '@{upstream}' ;;
  esac
  if [ "$command" = checkout ] && [ $# -gt 1 ] && [ "${1#-}" = "$1" ] && [ -e "$2" ]; then exit 0; fi
  names_branch=
  for word; do
    if [ "$names_branch" ]; then names_branch=; continue; fi
    case $command:$word in
      *:--*) continue ;;
      checkout:-*[bB] | switch:-*[cC]) names_branch=yes; continue ;;
      *:-?*) continue ;;
    esac
    commit=$(commit_for "$word" 2>/dev/null)
    [ "$commit" ] || continue
    case $command:$mode in
      merge:* | pull:*) is_unaffected HEAD "$commit" || check "HEAD...$commit" ;;
      cherry-pick:* | revert:*) check "$commit^!" ;;
      # The files could never follow the index to newer versions, and would look reverted.
      reset:) is_unaffected "$start...$commit" || is_unaffected "$commit" || check "HEAD...$commit" ;;
      reset:* | stash:*) check "$commit"; check --cached "$commit" ;;
      *) check HEAD "$commit" ;;
    esac
  done
  if [ "$command:$mode" = reset: ]; then only_stages; fi
)

index=$(examine "$@" </dev/null) || exit
[ "$index" ] || exec "$git" "$@"
"$git" "$@"
status=$?
cp "$index" "$accepted" 2>/dev/null
exit $status
