# Sign in to Open OnDemand through Dex, and use the web server that it starts for the user.
# This has run only against a stand-in for the portal.
checks:
  ondemand:
    kind: journey
    steps:
      - name: login-page
        http: https://ondemand.example.org/pun/sys/dashboard
        keep: {state: 'action="[^"]*state=(\w+)'}
      - name: dashboard
        http:
          url: https://ondemand.example.org/dex/auth/ldap/login?back=&state=${state}
          send: login=canary&password=${secret}
          secret_file: ondemand.password
        expect: Logged in as canary
      - name: files
        http:
          url: https://ondemand.example.org/pun/sys/dashboard/files/fs/home/canary
          headers: {Accept: application/json}
        expect: '"files":'
    cleanup:
      - name: sign-out
        http: {url: https://ondemand.example.org/logout, status: [200, 302]}
