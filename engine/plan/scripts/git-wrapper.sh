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
  mode='' staged='' worktree='' autostash='' rebases='' has_paths=''
  while [ $# -gt 0 ]; do
    case $command:$1 in
      *:--) has_paths=${2:+yes}; break ;;
      *:-h | *:--help | *:--git-completion-helper*) exit 0 ;;
      *:--abort | *:--continue | *:--quit | *:--skip | *:--edit-todo | *:--show-c*) exit 0 ;;
      reset:--ha*) mode=hard ;;
      reset:--k*) mode=keep ;;
      reset:--so*) mode=soft ;;
      reset:--me* | checkout:--me* | switch:--me* | checkout:--con* | switch:--con*) mode=merge ;;
      rebase:--root) mode=root ;;
      restore:--st* | stash:--st* | stash:-S | rm:--c*) staged=yes ;;
      restore:--w*) worktree=yes ;;
      pull:--no-reb* | pull:--rebase=false) rebases=false ;;
      pull:--reb* | pull:-r) rebases=true ;;
      *:--autost*) autostash=true ;;
      *:--no-autost*) autostash=false ;;
      *:--*) ;;
      checkout:-* | switch:-*) case ${1%%[bBcC]*} in *m*) mode=merge ;; esac ;;
      restore:-*)
        case ${1%%s*} in *S*) staged=yes ;; esac
        case ${1%%s*} in *W*) worktree=yes ;; esac ;;
    esac
    shift
  done
}

# Whether the next word belongs to the option $1.
takes_value() {
  case $command:$1 in
    *:--strategy | *:--strategy-option | *:--message | *:--exec | *:--file | *:--mainline) ;;
    *:--depth | *:--deepen | *:--jobs | *:--orphan | *:--create | *:--force-create) ;;
    *:--*) return 1 ;;
    merge:-[sXmF] | pull:-[sXj] | rebase:-[sXx] | cherry-pick:-[Xm] | revert:-[Xm] | stash:-*m) ;;
    checkout:-*[bB] | switch:-*[cC]) ;;
    *) return 1 ;;
  esac
}

# Prints a line, `read-only` or `writable`, for each file with uncommitted changes in the paths "$@".
edited_files() {
  "$git" -c core.quotepath=false diff --no-relative --ignore-submodules --name-only HEAD -- "$@" \
    2>/dev/null | while read -r file; do
    if [ -e "$top/$file" ] && ! [ -w "$top/$file" ]; then echo read-only; else echo writable; fi
  done
}

has_read_only_edits() { ! is_unaffected HEAD || ! is_unaffected --cached HEAD; }

# A merge and an autostash may clear all edits and then put them back. If git cannot clear a file, it
# stops with the others' edits gone and no stash saved.
check_merge() {
  has_read_only_edits || return 0
  edited_files | grep -q writable || return 0
  refuse "could lose uncommitted edits, since some are in"
}

check_autostash() {
  sections=$command
  if [ "$command" = pull ]; then
    [ "$rebases" ] || rebases=$("$git" config "branch.$("$git" branch --show-current).rebase" ||
      "$git" config pull.rebase)
    case $rebases in '' | false | no | off | 0) sections="pull merge" ;; *) sections="pull rebase" ;; esac
  fi
  for section in $sections; do
    [ "$autostash" ] || autostash=$("$git" config --type=bool "$section.autostash")
  done
  [ "$autostash" = true ] || return 0
  has_read_only_edits || return 0
  refuse "would stash changes to"
}

# Takes the words of `git stash` that are no options.
check_stash() {
  if [ "$has_paths" ] && [ "$1" != push ] && [ "$1" != save ]; then set -- push "$@"; fi
  case $1 in
    push) shift ;;
    save | '') set -- ;;
    *) return ;;
  esac
  if [ $# -gt 0 ]; then
    if edited_files "$@" | grep -q read-only; then refuse "would change"; fi
  else
    [ "$staged" ] || check HEAD
    check --cached HEAD
  fi
}

check_commit() {
  case $command:$mode in
    merge:* | pull:*)
      is_unaffected HEAD "$1" || check "HEAD...$1"
      "$git" merge-base --is-ancestor HEAD "$1" || "$git" merge-base --is-ancestor "$1" HEAD ||
        check_merge ;;
    cherry-pick:* | revert:*) check "$1^!" ;;
    # The files could never follow the index to newer versions, and would look reverted.
    reset:) is_unaffected "$start...$1" || is_unaffected "$1" || check "HEAD...$1" ;;
    reset:hard) check "$1"; check --cached "$1" ;;
    reset:merge) check --cached "$1" ;;
    *) check HEAD "$1" ;;
  esac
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
  # Only the words that are no options stay.
  is_value=
  for word; do
    shift
    if [ "$is_value" ]; then is_value=; continue; fi
    if takes_value "$word"; then is_value=yes; fi
    case $word in -?*) ;; *) set -- "$@" "$word" ;; esac
  done
  case $command in
    restore | rm) if [ "$staged" ] && ! [ "$worktree" ]; then only_stages; else exit 0; fi ;;
    stash) check_stash "$@"; exit 0 ;;
    reset)
      if [ "$mode" = soft ] || [ "$has_paths" ] || [ $# -gt 1 ]; then only_stages; fi
      set -- "${1:-HEAD}" ;;
    checkout | switch)
      if [ "$has_paths" ] || [ $# -gt 1 ]; then exit 0; fi
      if [ "$mode" = merge ] && commit_for "${1:-HEAD}" 2>/dev/null | grep -q .; then check_merge; fi ;;
    merge | rebase)
      check_autostash
      if [ "$mode" = root ]; then
        [ $# -gt 0 ] || check "$("$git" hash-object -t tree /dev/null)" HEAD
      elif [ $# = 0 ]; then set -- '@{upstream}'; fi ;;
    pull)
      check_autostash
      "$git" fetch -q "$@" 2>/dev/null || exit 0
      set -- FETCH_HEAD ;;
    cherry-pick | revert)
      # shellcheck disable=SC2046 # the commits of any ranges
      set -- $("$git" rev-list --no-walk "$@" 2>/dev/null || printf '%s\n' "$@") ;;
  esac
  for word; do
    commit=$(commit_for "$word" 2>/dev/null)
    if [ "$commit" ]; then check_commit "$commit"; fi
  done
  if [ "$command:$mode" = reset: ]; then only_stages; fi
)

index=$(examine "$@" </dev/null) || exit
[ "$index" ] || exec "$git" "$@"
"$git" "$@"
status=$?
cp "$index" "$accepted" 2>/dev/null
exit $status
