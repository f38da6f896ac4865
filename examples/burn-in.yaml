# An EXAMPLE of terms: a one-hour burn-in. It is nobody's real contract; choose your own numbers.
# It needs a config with the checks login (kind: ssh) and soak (kind: soak).
# docs/terms.md lists every key.
#
#   hpcanary accept run --terms burn-in.yaml --dry-run
name: example-burn-in
duration: 1h

availability:
  # Unknown time counts against a pass, so leave room for a restart of the prober.
  login: {at_least: 98%, max_unknown: 2%}

workload:
  # Every width runs with every length, and each of the four must reach the target by itself.
  - {check: soak, nodes: [1, 4], for: [2m, 10m], at_least: 100%, min_runs: 2}

# The most nodes that the workload asks for at once.
max_nodes: 10
