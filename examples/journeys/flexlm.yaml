# Ask a FlexLM server for its state, its vendor daemon's, and one feature's. All licences in use is no failure.
# This has run only against a stand-in for lmutil.
checks:
  licences:
    kind: journey
    from: login
    each_node: false
    every: 5m
    timeout: 45s
    steps:
      - name: server
        run: lmutil lmstat -c 27000@licence.example.org | tee status
        expect: license server UP
      - name: vendor
        run: cat status
        expect: '^ *acme: UP'
      - name: feature
        # The other lines name users, so they are kept out of any message.
        run: lmutil lmstat -c 27000@licence.example.org -f solver | grep -v ', start '
        expect: '^Users of solver: +\((Total of [1-9]|Uncounted)'
