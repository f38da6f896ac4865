# Send a file to a transfer node, read it back, and compare the two. The prober's own ssh config names the key.
checks:
  transfer:
    kind: journey
    steps:
      - name: upload
        run: |
          head -c 8M /dev/urandom >sent
          echo "put sent hpcanary-$HPCANARY_TOKEN" | sftp -b - canary@dtn.example.org
      - name: download
        run: echo "get hpcanary-$HPCANARY_TOKEN back" | sftp -b - canary@dtn.example.org
      - name: compare
        run: cmp sent back
    cleanup:
      - name: delete
        run: echo "rm hpcanary-$HPCANARY_TOKEN" | sftp -b - canary@dtn.example.org
