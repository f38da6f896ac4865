# This is an EXAMPLE of a config. Run hpcanary init to write one for your own cluster.
# docs/config.md lists every key.
state_dir: /var/lib/hpcanary
timezone: UTC

clusters:
  hawk:
    login:
      host: login.example.org    # every address of this name is tested
      user: canary
      key: ~/.ssh/id_ed25519
      known_hosts: ~/.ssh/known_hosts
    batch: slurm

checks:
  dns: {kind: dns, query: login.example.org}
  login: {kind: ssh}
  batch: {kind: job, queue: standard, args: [--account=ops], every: 15m, needs: [login]}
  nodes: {kind: nodes, every: 5m, needs: [login], limits: {available: {warn_below: 95%, fail_below: 50%}}}
  scratch: {kind: storage, from: compute, queue: standard, args: [--account=ops], path: /scratch/canary, mount: /scratch, every: 1h, needs: [login]}
  fabric: {kind: fabric, queue: standard, args: [--account=ops], every: 6h, needs: [login]}
