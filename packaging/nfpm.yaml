# scripts/release runs nfpm on this, in a folder where root/ holds the files.
name: hpcanary
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: admin
maintainer: ${MAINTAINER}
description: |-
  Synthetic prober and canary job runner for HPC clusters
  From outside a cluster it does what users do: it resolves the login name, logs
  in, submits tiny jobs, and exercises scratch and the interconnect.
overrides:
  deb: {depends: [passwd, procps], recommends: [openssh-client]} # the unit's reload needs /bin/kill
  rpm: {depends: [/usr/sbin/useradd], recommends: [/usr/bin/ssh]}
scripts:
  preinstall: packaging/preinstall
  postinstall: packaging/postinstall
  preremove: packaging/preremove
contents:
  - {src: root/usr/bin/*, dst: /usr/bin/}
  - {src: root/agents, dst: /usr/lib/hpcanary, type: tree}
  - {src: root/doc, dst: /usr/share/doc/hpcanary, type: tree}
  - {src: root/man/*, dst: /usr/share/man/man1/}
  - {src: root/completion.bash, dst: /usr/share/bash-completion/completions/hpcanary}
  - {src: root/completion.fish, dst: /usr/share/fish/vendor_completions.d/hpcanary.fish}
  - {src: root/completion.zsh, dst: /usr/share/zsh/vendor-completions/_hpcanary, packager: deb}
  - {src: root/completion.zsh, dst: /usr/share/zsh/site-functions/_hpcanary, packager: rpm}
  - {src: packaging/hpcanary.service, dst: /usr/lib/systemd/system/hpcanary.service, file_info: {mode: 0644}}
  - {src: root/doc/examples/hpcanary.yaml, dst: /etc/hpcanary/hpcanary.example.yaml}
  - {dst: /var/lib/hpcanary, type: dir, file_info: {mode: 0750, owner: hpcanary, group: hpcanary}}
  - {dst: /var/lib/hpcanary-public, type: dir, file_info: {mode: 0755, owner: hpcanary, group: hpcanary}}
