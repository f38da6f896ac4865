# Run a site's ReFrame tests from a login node, with a result for each test.
checks:
  reframe:
    kind: journey
    from: login
    every: 6h
    timeout: 45m
    steps:
      - name: tests
        run: TMPDIR=$PWD reframe -C ~/reframe/settings.py -c ~/reframe/checks -R --prefix . --report-file report.json --run
        report: report.json
