state_dir: state
clusters:
  lab:
    login: {host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts}
    batch: @BATCH@
    groups: {roomA: "c[@A@]", roomB: "c[@B@]"}
suites:
  after-maintenance: {quorum: 75%}
x-suite: &suite {suites: [after-maintenance]}
checks:
  dns: {<<: *suite, kind: dns, query: login.lab.test, servers: [10.77.0.53, 10.77.0.54], every: 10s}
  login: {<<: *suite, kind: ssh, every: 10s}
  batch: {<<: *suite, kind: job, every: 1m, needs: [login]}
  home: {kind: storage, from: login, path: /home/canary, mount: /home, every: 1m, needs: [login]}
  scratch: {<<: *suite, kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 15s, needs: [login]}
  fabric: {<<: *suite, kind: fabric, size: 8MiB, needs: [login], limits: {bandwidth: {fail_below: 10MB/s}}}
  sshd: {kind: tcp, targets: ["10.77.0.11:22"]}
