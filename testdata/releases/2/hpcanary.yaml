state_dir: state
listen: 127.0.0.1:0
vantage: specimen
timezone: Europe/London
keep_results: 30d
services: {access: {all_of: [login, batch]}}
clusters:
  lab: {login: {host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts}, batch: slurm, calls_per_minute: 600}
checks:
  login: {kind: ssh, every: 2s, timeout: 30s}
  batch: {kind: job, every: 3s, max_wait: 2s}
  scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: '0 0 29 2 *'}
  gpu: {kind: gpu, burn: 1s, timeout: 20s, every: 1h}
  half: {kind: tcp, targets: ['login1.lab.test:22', '127.0.0.1:9471'], quorum: 1, every: 2s, incident: {settle: 1s, flap_window: 0s}}
  jobs: {kind: accounting, every: 2s, timeout: 20s, history: 2h, incident: {settle: 2s}}
