state_dir: state
clusters:
  lab:
    login: {host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts}
    batch: slurm
    groups: {roomA: "c[1-2]", roomB: "c[3-4]"}
checks:
  dns: {kind: dns, query: login.lab.test, servers: [10.77.0.53, 10.77.0.54], every: 10s}
  login: {kind: ssh, every: 10s}
  batch: {kind: job, every: 1m, needs: [login]}
  home: {kind: storage, from: login, path: /home/canary, mount: /home, every: 1m, needs: [login]}
  scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, needs: [login]}
  fabric: {kind: fabric, needs: [login], limits: {bandwidth: {fail_below: 10MB/s}}}
  slurmctld: {kind: tcp, targets: ["10.77.0.10:6817"]}
