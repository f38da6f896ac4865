#!/bin/sh
# Run as root on a jump host, with its name. It installs the key, and writes a Match block for you to add to sshd_config.
# The key can then open connections to the next host on the way, and do nothing else.
set -eu
keys={{shell .JumpKeysPath}}
mkdir -p -m 755 "$(dirname "$keys")"
umask 022
case ${1:-{{(index .Jumps 0).Host}}} in
{{- range .Jumps}}
{{shell .Host}})
  cat >"$keys" <<'END'
restrict,port-forwarding{{if .From}},from="{{join .From ","}}"{{end}}{{range .Opens}},permitopen="{{.}}"{{end}},command="/bin/false" {{.PublicKey}} hpcanary@{{$.Vantage}}
END
  cat >"$keys.conf" <<'END'
Match User {{.User}}{{if .From}} Address {{join .From ","}}{{end}}
    AuthorizedKeysFile {{$.JumpKeysPath}}
    AuthenticationMethods publickey
    ForceCommand /bin/false
    AllowTcpForwarding local
    PermitOpen {{join .Opens " "}}
    AllowStreamLocalForwarding no
    AllowAgentForwarding no
    X11Forwarding no
    PermitTTY no
    PermitTunnel no
    PermitUserRC no
{{- if .From}}
Match User {{.User}} Address *,!{{join .From ",!"}}
    DenyUsers {{.User}}
{{- end}}
END
  ;;
{{- end}}
*)
  echo "Name this jump host as the prober's config does." >&2
  exit 1
  ;;
esac
echo "Now add $keys.conf to sshd_config, as its first Match block, and reload sshd."
