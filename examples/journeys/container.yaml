# Build a tiny image of the login node's own shell, which asks no registry, and run it on a compute node.
checks:
  container:
    kind: journey
    from: compute
    steps:
      - name: load
        from: login
        run: module load apptainer
      - name: build
        from: login
        run: |
          mkdir image
          cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') image
          apptainer build image.sif image
      - name: run
        run: |
          echo "$HPCANARY_TOKEN" >token
          apptainer exec --bind "$PWD:/mnt" image.sif /bin/sh -c 'read -r token </mnt/token; echo "$token in a container"'
        expect: ${HPCANARY_TOKEN} in a container
