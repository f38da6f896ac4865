# Every section of a config, each with an unknown key, so that validate lists the keys that it takes.
x-ask: &ask {QQQQQQQQ: 1}
<<: *ask
clusters:
  slurm:
    <<: *ask
    batch: slurm
    sweep: *ask
    login: {<<: *ask, jump: *ask, key: k, renew: *ask, totp: *ask}
    ce: {arc: {<<: *ask, kind: arc}, htcondor: {<<: *ask, kind: htcondor}}
  gridengine: {<<: *ask, batch: gridengine, parallel_environment: mpi}
suites: {suite: *ask}
x-check: &check {<<: *ask, cluster: slurm}
checks:
  dns: {<<: *check, kind: dns, incident: *ask, limits: {seconds: *ask}}
  ssh: {<<: *check, kind: ssh}
  job: {<<: *check, kind: job}
  storage: {<<: *check, kind: storage, from: compute}
  fabric: {<<: *check, kind: fabric, transport: mpi}
  soak: {<<: *check, kind: soak, path: /scratch}
  soak-mounts: {<<: *check, kind: soak, mounts: [*ask]}
  nodes: {<<: *check, kind: nodes}
  controller: {<<: *check, kind: controller}
  command: {<<: *check, kind: command, from: compute}
  gpu: {<<: *check, kind: gpu}
  accounting: {<<: *check, kind: accounting}
  journey: {<<: *check, kind: journey, from: compute, steps: [{<<: *ask, http: *ask}]}
  tcp: {<<: *ask, kind: tcp}
  http: {<<: *ask, kind: http}
availability: *ask
web: *ask
peers: {peer: *ask}
public: *ask
outputs: {<<: *ask, checkmk: *ask, graphite: *ask, victoriametrics: *ask, heartbeat: *ask}
alerts:
  email: {<<: *ask, kind: email}
  webhook: {<<: *ask, kind: webhook}
  slack: {<<: *ask, kind: slack}
  alertmanager: {<<: *ask, kind: alertmanager}
