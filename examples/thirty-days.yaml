# An EXAMPLE of terms: a 30-day trial. It is nobody's real contract; choose your own numbers.
# It needs a config with the checks login, batch, nodes, soak and hpl (a command from compute
# that gives the value gflops), and the service users. docs/terms.md lists every key.
name: example-thirty-days
duration: 30d

availability:
  login: {at_least: 99.5%, max_unknown: 2%, longest_outage: 4h}
  users: {at_least: 99%}    # a service of the config
  nodes: {at_least: 98%}    # for a nodes check, this is in node-hours

# An outage of more than 2 hours stops the clock, in place of counting against availability.
on_outage: {action: extend, longer_than: 2h, max_duration: 45d}

# Downtime is left out if an undisputed note holds one of these parties responsible.
# So is maintenance that was declared with enough notice.
exclude: {responsible: [site, outside]}
scheduled: excluded
notice: 48h

workload:
  - {check: soak, nodes: [1, 8, 64], for: [10m, 6h], at_least: 99%, min_runs: 20}
  - {check: hpl, nodes: 1, at_least: 99%, min_runs: 100}
max_nodes: 160

values:
  # Every run must reach 3000 gflops, and the runs may vary by 3%.
  # No node's median may be more than 5% below the median of all nodes.
  - {check: hpl, value: gflops, at_least: 3000, variation: 3%, within_peers: 5%, min_runs: 100}

# Every node of the batch system must have passed a soak.
coverage: {checks: [soak], at_least: 100%}
