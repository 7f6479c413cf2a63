# shellcheck shell=bash
# bash completion for hkcache(1). It works with or without the bash-completion package.

# _hkcache_add COMPGEN-ARGUMENT...: offers what compgen finds for the caller's $word.
_hkcache_add() {
  [[ $1 == -[fd] ]] && compopt -o filenames 2>/dev/null
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

_hkcache() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]}
  local filters='--backend --arch --kernel' options i
  COMPREPLY=()

  if ((COMP_CWORD == 1)) || [[ $command:$COMP_CWORD == help:2 ]]; then
    if [[ $word == -* ]]; then
      _hkcache_add -W '--help --version'
    else
      _hkcache_add -W 'stats list show extract verify prune clear compile bundle push pull keygen
        doctor gate profile'
    fi
    return
  fi

  # After `--` come a program and its arguments, or a compiler's flags.
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if [[ $command == profile && $word != */* ]] && ((i + 1 == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word" | sort -u)
    else
      _hkcache_add -f
    fi
    return
  done

  # bash splits --name=value into three words.
  if [[ $word == = ]]; then
    word=
  elif [[ $before == = ]]; then
    before=${COMP_WORDS[COMP_CWORD - 2]}
  fi

  case $command:$before in
  *:--dir)
    _hkcache_add -W auto
    _hkcache_add -d
    ;;
  *:--depends | extract:-o | extract:--output) _hkcache_add -d ;;
  *:--bundle | *:--html | *:--trace | *:--from | *:-o | *:--output) _hkcache_add -f ;;
  *:--backend) _hkcache_add -W 'host cuda opencl' ;;
  *:--target) _hkcache_add -W 'auto host cuda opencl' ;;
  *:--arch | *:--kernel | *:--max-* | *:--older-than | *:--tolerance | *:--only | *:--trace-events) ;;
  *)
    case $command in
    stats) options='--dir --bundle --json' ;;
    list) options="--dir --bundle $filters --json" ;;
    show) options='--dir --bundle --json --all' ;;
    extract) options='--dir --bundle -o --output --force' ;;
    verify) options='--dir --bundle --json --remove' ;;
    prune) options='--dir --max-bytes --max-files --older-than -n --dry-run' ;;
    clear) options='--dir' ;;
    compile) options='--dir --target --arch --depends' ;;
    bundle) options="--dir $filters --with-source --with-generated --force" ;;
    push | pull) options="--dir $filters" ;;
    keygen) options= ;;
    doctor) options='--dir --json' ;;
    gate) options='--tolerance --only --no-baseline --fail-on-gain --update --markdown --json --html' ;;
    profile) options='-o --output --json --html --trace --device-time --trace-events --no-probes --from --compare' ;;
    *) return ;;
    esac
    if [[ $word == -* ]]; then
      _hkcache_add -W "$options --help"
    else
      case $command in
      prune | clear) _hkcache_add -d ;;
      stats | list | verify | compile | bundle | keygen | gate) _hkcache_add -f ;;
      esac
    fi
    ;;
  esac
}

complete -F _hkcache hkcache
