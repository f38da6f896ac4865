#!/bin/sh
# Run as root on every login node, in this folder, with the path of hpcanary built for
# the cluster. It installs the agent, the policy and the key, and leaves sshd to you.
set -eu
binary=${1:?name the hpcanary binary to install}
cmp -s "$binary" {{shell .AgentPath}} || install -D -o root -m 755 "$binary" {{shell .AgentPath}}
{{- if .Policy.AllowsGPUs}}
[ -f "$binary-gpu" ] || { echo "The checks of GPUs need $binary-gpu, which is installed with hpcanary." >&2; exit 1; }
cmp -s "$binary-gpu" {{shell .AgentPath}}-gpu || install -D -o root -m 755 "$binary-gpu" {{shell .AgentPath}}-gpu
{{- end}}
install -D -o root -m 644 policy.yaml {{shell .PolicyPath}}
install -D -o root -m 644 authorized_keys {{shell .KeysPath}}
[ -e {{shell .Policy.Log}} ] || install -D -o {{shell .User}} -m 600 /dev/null {{shell .Policy.Log}}
echo "Now add sshd_match.conf to sshd_config, as its first Match block, and reload sshd."
echo "Compute nodes need the agent at {{.AgentPath}} too{{if .Policy.AllowsGPUs}}, with {{.AgentPath}}-gpu beside it{{end}}."
