# Start a JupyterHub server, save a file and start a kernel in it, and stop it.
# The token needs the scopes servers, read:servers and access:servers, for its own user.
checks:
  jupyter:
    kind: journey
    timeout: 6m
    every: 30m
    x-token: &token {token_file: jupyter.token}
    steps:
      - name: hub
        http: https://hub.example.org/hub/health
      - name: start
        http: {<<: *token, method: POST, url: https://hub.example.org/hub/api/users/canary/server, status: [201, 202]}
      - name: ready
        http: {<<: *token, url: https://hub.example.org/hub/api/users/canary}
        wait: 5m
        expect: '"ready": true'
        keep: {server: '"url": "([^"]+)"'}
      - name: save
        http:
          <<: *token
          method: PUT
          url: https://hub.example.org${server}api/contents/hpcanary.txt
          send: '{"type": "file", "format": "text", "content": "${HPCANARY_TOKEN}"}'
      - name: read
        http: {<<: *token, url: "https://hub.example.org${server}api/contents/hpcanary.txt"}
        expect: ${HPCANARY_TOKEN}
      - name: kernel
        http: {<<: *token, method: POST, url: "https://hub.example.org${server}api/kernels"}
    cleanup:
      - name: delete
        http: {<<: *token, method: DELETE, url: "https://hub.example.org${server}api/contents/hpcanary.txt"}
      - name: stop
        http: {<<: *token, method: DELETE, url: https://hub.example.org/hub/api/users/canary/server}
      - name: stopped
        http: {<<: *token, url: https://hub.example.org/hub/api/users/canary}
        wait: 50s
        expect: '"servers": \{\}'
