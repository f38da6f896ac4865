# Look up a user as programs do, and then ask the directory itself, since a cache answers for hours after that has died.
checks:
  directory:
    kind: journey
    from: login
    every: 5m
    timeout: 20s
    limits: {getent: {warn_above: 3s}}
    steps:
      - name: getent
        run: getent passwd "$USER"
        keep: {uid: '^[^:]+:[^:]*:(\d+):'}
      - name: server
        run: ldapsearch -x -LLL -H ldap://ldap.example.org -b dc=example,dc=org "(uid=$USER)" uidNumber
        expect: '^uidNumber: ${uid}$'
