# An EXAMPLE of terms: a 30-day trial. It is nobody's real contract; choose your own numbers.
# It needs a config with the checks login, batch, nodes, soak and hpl (a command from compute
# that gives the value gflops), and the service users.
name: example-thirty-days
duration: 30d

availability:
  login: {at_least: 99.5%, max_unknown: 2%, longest_outage: 4h}
  users: {at_least: 99%}    # a service of the config
  nodes: {at_least: 98%}    # for a nodes check, this is in node-hours

# An outage of more than 2 hours stops the clock, in place of counting against availability.
on_outage: {action: extend, longer_than: 2h, max_duration: 45d}

# Downtime that an undisputed note puts on these is left out, as is maintenance with enough notice.
exclude: {responsible: [site, outside]}
scheduled: excluded
notice: 48h

workload:
  - {check: soak, nodes: [1, 8, 64], for: [10m, 6h], at_least: 99%, min_runs: 20}
  - {check: hpl, nodes: 1, at_least: 99%, min_runs: 100}
max_nodes: 160

values:
  # Every run must reach the floor; runs may vary so much; each node's median must be so near that of all.
  - {check: hpl, value: gflops, at_least: 3000, variation: 3%, within_peers: 5%, min_runs: 100}

# Every node of the batch system must have passed a soak.
coverage: {checks: [soak], at_least: 100%}
